"""Finding this machine's GPUs, NVIDIA's or AMD's, and locking them against other sweeps."""

import fcntl
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

LOCKS = Path("/tmp")  # not $TMPDIR, which differs from user to user
CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_ORDER = "CUDA_DEVICE_ORDER"


class GpusUnknown(Exception):
    """The machine has a driver for GPUs, but they cannot be listed."""


class Card(NamedTuple):
    uuid: str
    slices: list[str]  # the UUIDs of its MIG slices. A card that is split cannot be used whole.
    name: str = ""


def find_gpus() -> list[str]:
    """List the GPUs that the environment names or, if it names none, all of them."""
    named = os.environ.get(HIP, os.environ.get(CUDA))
    if named is None:
        cards = _nvidia_cards() or {index: Card(uuid, []) for index, uuid in _amd_identities().items()}
        return [device for index, card in cards.items() for device in card.slices or [index]]
    devices = (device.strip() for device in named.split(","))
    return list(dict.fromkeys(device for device in devices if re.match(r"\d|GPU-|MIG-", device)))


def visibility(devices: list[str]) -> dict[str, str]:
    """Return the variables that show a trainer only these GPUs. AMD's runtime reads CUDA's unless its own is set."""
    found = dict.fromkeys([CUDA, HIP] if HIP in os.environ else [CUDA], ",".join(devices))
    if devices and HIP not in os.environ and _ORDER not in os.environ:
        found[_ORDER] = "PCI_BUS_ID"  # as nvidia-smi numbers them. CUDA would put the fastest first.
    return found


def lock_names(devices: list[str]) -> dict[str, str]:
    """Name each GPU by its UUID where that is known. Indices will not do: each of two jobs on a node may have a 0."""
    identities = {}
    if devices:
        with suppress(GpusUnknown):
            identities = _identities()

    def name(device: str) -> str:
        shortened = (uuid for uuid in identities.values() if device.startswith("GPU-") and uuid.startswith(device))
        return identities.get(device) or next(shortened, device)

    return {device: name(device) for device in devices}


def _identities() -> dict[str, str]:
    """Return each GPU's UUID by its index."""
    return {index: card.uuid for index, card in _nvidia_cards().items()} or _amd_identities()


def _nvidia_cards() -> dict[str, Card]:
    """Ask NVIDIA's driver, which numbers the cards as nvidia-smi does."""
    import pynvml

    def slices_of(card: object) -> Iterator[str]:
        with suppress(pynvml.NVMLError_NotSupported):
            for place in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
                with suppress(pynvml.NVMLError_NotFound):  # places need not be filled in order
                    yield pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, place))

    def name_of(card: object) -> str:
        with suppress(pynvml.NVMLError):
            return str(pynvml.nvmlDeviceGetName(card))
        return ""

    try:
        pynvml.nvmlInit()
        try:
            cards = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
            return {
                str(i): Card(pynvml.nvmlDeviceGetUUID(card), list(slices_of(card)), name_of(card))
                for i, card in enumerate(cards)
            }
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        # A cluster may have the library on every node, and the driver and its tools only where there are GPUs.
        is_absent = isinstance(error, pynvml.NVMLError_LibraryNotFound | pynvml.NVMLError_DriverNotLoaded)
        if is_absent and not shutil.which("nvidia-smi"):
            return {}
        raise GpusUnknown(f"NVIDIA's driver failed: {error}") from None


def _amd_identities() -> dict[str, str]:
    if not shutil.which("rocm-smi"):
        return {}
    try:
        cards = json.loads(_ask("rocm-smi", "--showuniqueid", "--json"))
    except ValueError:
        raise GpusUnknown("rocm-smi did not answer in JSON") from None
    found = {}
    for name, card in cards.items():
        if name.startswith("card"):
            unique = str(card.get("Unique ID"))
            found[name.removeprefix("card")] = f"GPU-{unique.removeprefix('0x')}" if unique.startswith("0x") else name
    if ROCR in os.environ:  # the runtime numbers from 0 those that this leaves
        named = [device.strip() for device in os.environ[ROCR].split(",") if device.strip()]
        return {str(index): found.get(device, device) for index, device in enumerate(named)}
    return found


def _ask(*words: str) -> str:
    try:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GpusUnknown(f"{words[0]} failed: {error}") from None
    if done.returncode:
        said = " ".join(f"{done.stdout} {done.stderr}".split())[:200]
        raise GpusUnknown(f"{words[0]} failed: {said or f'exit code {done.returncode}'}")
    return done.stdout


def lock(name: str) -> int | None:
    """Take a host-wide lock, which the kernel drops if its holder dies."""
    path = LOCKS / f"sweep-gpu-{re.sub(r'[^A-Za-z0-9-]', '_', name)}.lock"
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL))
        path.chmod(0o444)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@cache
def kind_of(devices: tuple[str, ...]) -> str:
    """Name the kind of these GPUs, or of the machine's if none is given. It is empty if the driver does not say."""
    with suppress(GpusUnknown):
        cards = _nvidia_cards()
        own = [card for index, card in cards.items() if {index, card.uuid, *card.slices} & set(devices)]
        names = {
            card.name + (f", in {len(card.slices)} slices" if card.slices else "") for card in own or cards.values()
        }
        return " + ".join(sorted(filter(None, names)))
    return ""


@cache
def driver_version() -> str:
    """Return the version of NVIDIA's driver or of AMD's. It is empty if neither says."""
    import pynvml

    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            return str(pynvml.nvmlSystemGetDriverVersion())
        finally:
            pynvml.nvmlShutdown()
    with suppress(OSError):
        return Path("/sys/module/amdgpu/version").read_text().strip()
    return ""
