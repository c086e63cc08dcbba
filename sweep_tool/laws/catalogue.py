"""The laws that have a name. To add one, write a `Law` in `model/` and give it a line in `LAWS`.

Planning reads this file and must stay quick. So a law's code, which needs NumPy, is imported only when it is used.
"""

import pkgutil
from dataclasses import dataclass
from typing import Any

from sweep_tool.laws.requirements import AnyPoints, Budgets, Needs, Precisions, SizesAndTokens, TunedPoints

_GENERAL = "model.general:GeneralLaw"


@dataclass(frozen=True)
class NamedLaw:
    location: str  # of its class, as module:Class. That is a `Law`, or an `Answers` if it predicts no loss.
    needs: Needs  # what a sweep must hold for the law to be fitted
    has_arms: bool = False  # whether it tells precisions or what is compared apart, and so takes `by` and `reference`

    def load(self) -> type[Any]:
        return pkgutil.resolve_name(f"sweep_tool.laws.{self.location}")


LAWS = {
    "chinchilla": NamedLaw("model.classical:Chinchilla", SizesAndTokens(parameters=5)),
    "tied": NamedLaw("model.classical:Tied", SizesAndTokens(parameters=4)),
    "outer": NamedLaw("model.classical:Outer", SizesAndTokens(parameters=6)),
    "power": NamedLaw("model.classical:Power", Budgets(parameters=3)),
    "precision": NamedLaw(
        "model.classical_precision:PrecisionLaw", Precisions(parameters=4, parameters_per_precision=1), has_arms=True
    ),
    "precision-smooth": NamedLaw("model.classical_precision:PrecisionSmooth", Precisions(parameters=7), has_arms=True),
    "regularised": NamedLaw(_GENERAL, AnyPoints()),
    "regularised-precision": NamedLaw(_GENERAL, AnyPoints(), has_arms=True),
    "regularised-recipes": NamedLaw(_GENERAL, AnyPoints(), has_arms=True),
    "isoflop": NamedLaw("answers.isoflop:IsoFlop", Budgets()),
    "hyperparameters": NamedLaw("answers.hyperparameters:Hyperparameters", TunedPoints()),
}
AUTO = "auto"  # the default. It asks for the law that predicts best, which is one of these:
AUTO_OVER_SIZE_AND_TOKENS = "regularised"
AUTO_IF_PRECISION_VARIES = "regularised-precision"
AUTO_IF_ARMS_ARE_COMPARED = "regularised-recipes"
AUTO_OVER_COMPUTE_ALONE = "power"
TUNING = "hyperparameters"  # the law that adds a learning rate and a batch size to another's allocation
NAMES = (*LAWS, AUTO)


def takes_variables(law: str | None) -> bool:
    return law in (None, AUTO) or (law in LAWS and LAWS[law].location == _GENERAL)
