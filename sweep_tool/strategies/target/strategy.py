"""`target`: run only the points that best predict the big run."""

from dataclasses import replace

from sweep_tool.laws.design import CONFIRMATION
from sweep_tool.planning.plan import Plan
from sweep_tool.strategies.history import History
from sweep_tool.strategies.strategy import Expansion, Request, Strategy, Traits, Wrapper
from sweep_tool.strategies.target import records
from sweep_tool.strategies.target.chooser import Chooser, Look


class TargetStrategy(Wrapper):
    def __init__(self, plan: Plan, inner: Strategy) -> None:
        super().__init__(plan, inner)
        self.chooser = Chooser(plan, inner)

    @property
    def traits(self) -> Traits:
        inner, options = self.inner.traits, self.chooser.options
        return replace(
            inner,
            keeps_budget=True,
            faults=self.chooser.faults,
            shapes=tuple(each.resources.model_dump_json() for each in self.chooser.confirmations),
            columns=(*inner.columns, CONFIRMATION) if options.confirm else inner.columns,
            outlook="until the interval is narrow enough" if options.within else "until the budget is spent",
        )

    def expand(self, request: Request, history: History) -> Expansion:
        return Look(self.chooser, request, history).expansion()

    def losers(self, request: Request, history: History, judged: dict[str, int]) -> list[str]:
        picks = self.chooser.spans(records.read_picks(history))
        cells = [cell for number in picks for cell in self.chooser.candidates.all[number].cells]
        return self.inner.losers(replace(request, cells=cells), history, judged)
