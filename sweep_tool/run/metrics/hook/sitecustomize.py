"""Python runs this as a trainer starts. It records its packages and the files that it opens, and hooks into libraries.

This folder runs in the trainer's environment, so it needs only Python 3.8's standard library. Every Python process of
the trainer pays for its imports, so they are few.
"""

import importlib.machinery
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_LIGHTNING_LOGGER = "trainer.connectors.logger_connector.logger_connector"
_PATCHES = {  # each of our modules has a `patch`, which takes the library's
    "wandb": "_sweep_wandb",
    "hydra.core.utils": "_sweep_hydra",
    "hydra._internal.utils": "_sweep_hydra",
    "transformers.trainer": "_sweep_frameworks",
    f"lightning.pytorch.{_LIGHTNING_LOGGER}": "_sweep_frameworks",
    f"pytorch_lightning.{_LIGHTNING_LOGGER}": "_sweep_frameworks",
}
_MOST_FILES, _MOST_OTHERS = 5000, 200
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib", "/usr/share/")
_WRITES = os.O_WRONLY | os.O_RDWR


def _record_opened_files(log: str, suffixes: "tuple[str, ...]") -> None:
    """Log each file with such a suffix, and the first others: r or w, its time of change, and its path."""
    standard_library = os.path.dirname(os.__file__)
    seen: set[tuple[str, str]] = set()
    others: set[tuple[str, str]] = set()

    def note(path: "Any", use: str) -> None:
        path = "" if isinstance(path, int) else os.fsdecode(path)
        known, most = (seen, _MOST_FILES) if path.lower().endswith(suffixes) else (others, _MOST_OTHERS)
        if len(known) >= most or path in ("", log) or "site-packages" in path or path.startswith(standard_library):
            return
        path = os.path.abspath(path)
        if sys.pycache_prefix and path.startswith(sys.pycache_prefix):
            folder, name = os.path.split(path[len(sys.pycache_prefix.rstrip("/")) :])
            path = os.path.join(folder, "__pycache__", name)
        if (use, path) in known or (known is others and path.startswith(_OF_THE_SYSTEM)):
            return
        changed = os.stat(path).st_mtime_ns if use == "r" else 0
        known.add((use, path))
        with open(log, "ab") as file:
            file.write(os.fsencode(f"{use} {changed} {path}\n"))

    def audit(event: str, args: "tuple[Any, ...]") -> None:
        if event != "open" and event != "os.rename":  # this runs for every event, so it must be quick
            return
        try:
            if event == "open":
                note(args[0], "w" if args[2] & _WRITES else "r")
            else:
                note(args[1], "w")
        except (OSError, TypeError, ValueError):  # which would otherwise fail the trainer's own call
            return

    sys.addaudithook(audit)


def _record_packages(log: str) -> None:
    """Add a line of NAME==VERSION words for this interpreter, unless another of its processes has."""
    versions = {"python": sys.version.split()[0]}
    for folder in filter(os.path.isdir, sys.path):
        for entry in sorted(os.listdir(folder)):
            if entry.endswith((".dist-info", ".egg-info")) and "-" in (stem := entry.rpartition(".")[0]):
                name, version = stem.split("-")[:2]
                versions.setdefault(name.lower(), version)
    line = os.fsencode(" ".join(f"{name}=={version}" for name, version in versions.items()) + "\n")
    with open(log, "a+b") as file:
        file.seek(0)
        if line not in file:
            file.write(line)


class _PatchAfterImport:
    """An import hook that patches a library once the trainer has imported it, so that other programs pay nothing."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _PATCHES:
            return None
        import importlib.util

        sys.meta_path.remove(self)  # or the next line would call this method again
        spec: Any = importlib.util.find_spec(name)
        if spec and spec.origin:
            load = spec.loader.exec_module

            def load_and_patch(module: "Any") -> None:
                load(module)
                if module.__name__ == name:
                    _run(_PATCHES[name], [_HERE]).patch(module)

            spec.loader.exec_module = load_and_patch
        sys.meta_path.insert(0, self)  # this call may be a library's check for it, with the import still to come
        return spec


def _run(name: str, folders: "list[str]") -> "Any":
    """Run the module of this name in these folders, if there is one, and return it."""
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if not (spec and spec.loader):
        return None
    from importlib.util import module_from_spec

    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _PatchAfterImport())
    if "SWEEP_PACKAGES" in os.environ:
        try:  # noqa: SIM105  # contextlib would be one more import
            _record_packages(os.environ["SWEEP_PACKAGES"])
        except OSError:
            pass
    if "SWEEP_OPENED" in os.environ and hasattr(sys, "addaudithook"):
        _record_opened_files(os.environ["SWEEP_OPENED"], tuple(os.environ["SWEEP_OPENED_SUFFIXES"].split()))
    # Python loads only the first sitecustomize that it finds, and the environment may have one of its own.
    _run("sitecustomize", [folder for folder in sys.path if os.path.abspath(folder) != _HERE])
