"""Scaling-law sweeps from one YAML file. The names in `__all__` are public; every module is private."""

from typing import TYPE_CHECKING, Any

from sweep_tool.version import __version__ as __version__

if TYPE_CHECKING:
    from sweep_tool.api import curves, fit, launch, plan, plot, results, study
    from sweep_tool.errors import SweepError
    from sweep_tool.laws.result import Fit

__all__ = ["Fit", "SweepError", "curves", "fit", "launch", "plan", "plot", "results", "study"]


def __getattr__(name: str) -> Any:
    # Workers and trainers import this package too, and should not pay for the API's imports.
    if name in __all__:
        from sweep_tool import api

        return getattr(api, name)
    raise AttributeError(f"module 'sweep_tool' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
