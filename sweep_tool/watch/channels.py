"""The channels of `notify`. A launch checks them, so that a mistake shows before the user has gone home."""

import shutil
import sys
from typing import Any

from sweep_tool.errors import Problems
from sweep_tool.spec.secrets import resolved
from sweep_tool.spec.sweep import Sweep


def check_notify(sweep: Sweep, problems: Problems) -> None:
    section = sweep.spec.notify
    if section and section.command:
        with problems.collect():
            program, *_ = command_of(sweep)
            if not shutil.which(sweep.root / program if "/" in program else program):
                remedy = "a path starts at the project's root, and the file must be executable"
                raise sweep.file.origin("notify", "command").error(f"cannot run {program}; {remedy}")
    if section and section.url:
        with problems.collect():
            addresses_of(sweep)


def command_of(sweep: Sweep) -> list[str]:
    assert sweep.spec.notify and sweep.spec.notify.command
    origin = sweep.file.origin("notify", "command")
    words = (resolved(word, origin) for word in sweep.spec.notify.command)
    return [word.replace("${python}", sys.executable).replace("${root}", str(sweep.root)) for word in words]


def addresses_of(sweep: Sweep) -> list[Any]:
    """Return Apprise's object for each address in `notify.url`."""
    assert sweep.spec.notify and sweep.spec.notify.url
    origin = sweep.file.origin("notify", "url")
    address = resolved(sweep.spec.notify.url, origin)
    try:
        import apprise
    except ImportError:
        raise origin.error("needs Apprise, which is sweep's extra `notify`: pip install apprise") from None
    sender = apprise.Apprise()
    if not sender.add(address):
        raise origin.error("is not an address that Apprise knows, such as ntfys://TOPIC or slack://TOKEN/CHANNEL")
    return list(sender)
