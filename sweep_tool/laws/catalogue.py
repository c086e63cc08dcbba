"""The laws that have a name. To add one, write a file in `forms/` and give it a line in `LAWS`.

Planning reads this file and must stay quick. So a law's code, which needs NumPy, is imported only when it is used.
"""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sweep_tool.laws.needs import AnyPoints, Budgets, Needs, Precisions, SizesAndTokens, TunedPoints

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
    "regularised": Entry("regularised:Regularised", AnyPoints()),
    "regularised-precision": Entry("regularised_precision:RegularisedPrecision", AnyPoints()),
    "regularised-recipes": Entry("regularised_recipes:RegularisedRecipes", AnyPoints()),
    "isoflop": Entry("isoflop:IsoFlop", Budgets()),
    "hyperparameters": Entry("hyperparameters:Hyperparameters", TunedPoints()),
}
DEFAULT = "chinchilla"
DEFAULT_IF_PRECISION_VARIES = "precision"
AUTO = "auto"  # asks for the law that predicts best, which is one of these:
AUTO_OVER_SIZE_AND_TOKENS = "regularised"
AUTO_IF_PRECISION_VARIES = "regularised-precision"
AUTO_IF_RECIPES_ARE_COMPARED = "regularised-recipes"
AUTO_OVER_COMPUTE_ALONE = "power"
TUNING = "hyperparameters"  # the law that adds a learning rate and a batch size to another's allocation
NAMES = (*LAWS, AUTO)
