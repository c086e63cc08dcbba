"""Sending each event once on each channel, whatever the number of workers, and again only if a try has failed."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from sweep_tool.attempt.processes import is_alive, process_id
from sweep_tool.errors import SweepError
from sweep_tool.language.secrets import redact
from sweep_tool.language.values import map_text
from sweep_tool.launching.notify_checks import apprise_for, command_of
from sweep_tool.notifying.events import events_of
from sweep_tool.status.opening import Others, Query, view_ahead
from sweep_tool.status.view import View
from sweep_tool.store.names import short_hash
from sweep_tool.store.store import Store
from sweep_tool.store.told import MOST_TRIES, Told, Try
from sweep_tool.strategies.registry import make_plan
from sweep_tool.sweepfile.sweep import Sweep
from sweep_tool.text import strict_json

Message = dict[str, Any]

_TIME_LIMIT = 30.0  # seconds for one try
_TRIES_IN_A_ROW, _PAUSE = 2, 1.0  # the other tries are left to later looks


def tell_news(view: View) -> None:
    section = view.sweep.spec.notify
    if section is None:
        return
    channels = {name: send for name, send in _CHANNELS.items() if getattr(section, name)}
    store = Store(view.store.path)
    for event in events_of(view, section.events):
        message = cache(lambda event=event: {"event": event.kind, "sweep": view.name} | event.details())
        for channel, send in channels.items():
            key = f"{event.kind}-{short_hash(view.owner.file, event.name, length=16)}-{channel}"
            _send_once(store, store.told(view.name), key, message, partial(send, view.sweep))


def _send_once(store: Store, told: Told, key: str, message: Callable[[], Message], send: Callable[..., None]) -> None:
    own_tries = 0
    while not told.was_sent(key):
        tries = told.tries(key)
        if tries and _is_under_way(tries[-1], store):
            time.sleep(_PAUSE / 4)  # so that this sender can take over if that one dies
            continue
        if len(tries) >= MOST_TRIES or own_tries >= _TRIES_IN_A_ROW or told.was_sent(key):
            return
        text = map_text(redact, message())  # before the claim, since it may take long
        if claimed := told.claim(key, len(tries), process_id()):
            own_tries += 1
            try:
                send(text)
            except SweepError as error:
                claimed.note_failure(str(error))
                time.sleep(_PAUSE)
            else:
                told.note_sent(key)


def _is_under_way(last: Try, store: Store) -> bool:
    return not last.failure and is_alive(last.sender) is not False and store.now() - last.began < 2 * _TIME_LIMIT


def _run_command(sweep: Sweep, message: Message) -> None:
    """What the command prints is dropped, since it may hold the address."""
    words = command_of(sweep)
    try:
        done = subprocess.run(
            words,
            input=(strict_json(message) + "\n").encode(),
            cwd=sweep.root,
            capture_output=True,
            timeout=_TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        raise SweepError(f"notify.command took more than {_TIME_LIMIT:.0f} s") from None
    except OSError as error:
        raise SweepError(f"notify.command cannot start: {error.strerror}") from None
    if done.returncode:
        raise SweepError(f"notify.command ended with exit code {done.returncode}")


def _post(sweep: Sweep, message: Message) -> None:
    logging.disable()  # Apprise and its libraries log the address
    title = f"{message['sweep']}: {message['event'].replace('_', ' ')}"
    if not apprise_for(sweep).notify(body=message["text"], title=title, body_format="text"):
        raise SweepError("notify.url did not accept the message")


_CHANNELS = {"command": _run_command, "url": _post}  # by their keys in the section


if __name__ == "__main__":  # with a sweep file and its overrides
    file, *overrides = sys.argv[1:]
    try:
        query = Query(Path(file), tuple(overrides), others=Others.UNDER_WAY)
        tell_news(view_ahead(make_plan(query.file, query.overrides), query, may_write=False))
    except (SweepError, OSError) as error:
        sys.exit(f"warning: could not notify: {error}")
