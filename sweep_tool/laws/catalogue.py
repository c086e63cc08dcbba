"""The laws that have a name. To add one, write a file in `forms/` and give it a line in `LAWS`.

Planning reads this file and must stay quick. So a law's code, which needs NumPy, is imported only when it is used.
"""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sweep_tool.laws.needs import Budgets, Needs, Precisions, SizesAndTokens, TunedPoints

if TYPE_CHECKING:
    from sweep_tool.laws.law import Law


@dataclass(frozen=True)
class Entry:
    location: str  # of the law's class in `forms/`, as module:Class
    needs: Needs  # what a sweep must hold for the law to be fitted

    def load(self) -> type["Law"]:
        return pkgutil.resolve_name(f"sweep_tool.laws.forms.{self.location}")


LAWS = {
    "chinchilla": Entry("chinchilla:Chinchilla", SizesAndTokens(parameters=5)),
    "tied": Entry("tied:Tied", SizesAndTokens(parameters=4)),
    "outer": Entry("outer:Outer", SizesAndTokens(parameters=6)),
    "power": Entry("power:Power", Budgets(parameters=3)),
    "precision": Entry("precision:Precision", Precisions(parameters=4, parameters_per_precision=1)),
    "precision-smooth": Entry("precision_smooth:PrecisionSmooth", Precisions(parameters=7)),
    "isoflop": Entry("isoflop:IsoFlop", Budgets()),
    "hyperparameters": Entry("hyperparameters:Hyperparameters", TunedPoints()),
}
DEFAULT = "chinchilla"
DEFAULT_IF_PRECISION_VARIES = "precision"
AUTO = "auto"  # asks for whichever loss law has the best back-test
NAMES = (*LAWS, AUTO)
