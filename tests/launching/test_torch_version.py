"""What an older torchrun cannot do is said before anything is queued."""

import pytest

from sweep_tool.choose.registry import make_plan
from sweep_tool.launching import built_in

SIGNAL, GRACE = "cannot pass on this stop.signal", "kills its ranks 30 s after"


@pytest.mark.parametrize(
    ("version", "stop", "expected"),
    [
        ("2.9.1+cu128", "{signal: USR1, grace: 2m}", [SIGNAL, GRACE]),
        ("2.9.1", "{signal: TERM, grace: 30s}", []),
        ("2.10.0", "{signal: USR1, grace: 2m}", [GRACE]),
        ("2.12.0.dev20260101", "{signal: USR1, grace: 2m}", []),
    ],
)
def test_the_limits_of_torchrun_follow_from_its_version(project, monkeypatch, version, stop, expected):
    trainer = f"{{command: [python, toy.py], launcher: {{kind: torchrun, processes: 2}}, stop: {stop}}}"
    project.write("sweep.yaml", f"trainer: {trainer}")
    monkeypatch.setattr(built_in, "_installed", lambda: version)
    found = built_in.torchrun_limits([point.run for point in make_plan(project.file).points])
    assert all(words in warning for words, warning in zip(expected, found, strict=True))
