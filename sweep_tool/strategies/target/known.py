"""`target.known`: runs that were trained elsewhere. They cost nothing, and are fitted with the sweep's own."""

import os
from pathlib import Path

import pandas as pd

from sweep_tool.errors import SweepError
from sweep_tool.laws.choosing.pool import Pool
from sweep_tool.laws.options import KNOWN
from sweep_tool.laws.table import columns, known
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.ignored import warn_of_ignored_columns
from sweep_tool.planning.plan import Plan
from sweep_tool.strategies.history import History
from sweep_tool.tables.files import read_table


def _is_sweep(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


class Known:
    def __init__(self, plan: Plan, pool: Pool) -> None:
        """Read the tables now, so that `plan` finds their faults. A sweep's runs are read at each look."""
        self.plan, self.pool = plan, pool
        self.warnings: dict[str, None] = {}  # used as an ordered set
        self.names = plan.sweep.spec.target.known if plan.sweep.spec.target else []
        self._paths = [Path(os.path.normpath(plan.sweep.path.parent / name)) for name in self.names]
        self._tables: dict[str, tuple[int, pd.DataFrame]] = {}  # for each name, with how many runs it was made from
        for number, (name, path) in enumerate(zip(self.names, self._paths, strict=True)):
            origin = plan.sweep.file.origin("target", "known", number)
            if not path.is_file():
                raise origin.error(f"there is no file {path}; its path starts at this file's folder")
            if path == plan.sweep.path or path in self._paths[:number]:
                raise origin.error("its runs would count twice; remove it")
            if not _is_sweep(path):
                plan.planner.files.note(path)
                try:
                    self._tables[name] = 0, self._as_own(read_table(path), name)
                except SweepError as error:
                    raise origin.error(str(error)) from None

    def runs(self, history: History) -> pd.DataFrame:
        """Return every known run under the sweep's own names, with its file in the column `KNOWN`."""
        for number, (name, path) in enumerate(zip(self.names, self._paths, strict=True)):
            if not _is_sweep(path):
                continue
            rows = history.results_of(path)
            if not rows:
                self.warnings[f"target.known: no run of {name} is done"] = None
            elif len(rows) != self._tables.get(name, (0,))[0]:
                try:
                    self._tables[name] = len(rows), self._as_own(pd.DataFrame(rows), name)
                except SweepError as error:
                    raise self.plan.sweep.file.origin("target", "known", number).error(str(error)) from None
        return pd.concat([table for _, table in self._tables.values()]) if self._tables else pd.DataFrame()

    def covered(self, history: History) -> list[int]:
        """Return the candidates that a known run has trained already."""
        runs = self.runs(history)
        return [] if runs.empty else self.pool.covered_by(self.pool.inputs_of(runs.drop(columns=KNOWN)))

    def _as_own(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        pool, spec = self.pool, self.plan.sweep.spec
        others = [each for each in pool.variable_names if each in pool.table]
        roles = {role: column for role, column in pool.columns.items() if column in pool.table or role == "group"}
        assert spec.metric
        table = known.renamed(table, roles=roles, others=others, loss=(spec.fit and spec.fit.loss) or spec.metric.name)
        table = self._like_the_candidates(table[table[known.LOSS] > 0], name)
        law, runs = pool.read(table.drop(columns=known.LOSS))
        warn_of_ignored_columns(runs, law.keys(runs.rows))
        if runs.ignored:
            listed = columns.first_few(runs.ignored, limit=8)
            self.warnings[f"the runs in {name} also differ in {listed}, which the law ignores"] = None
        wanted = [each for each in table.columns if each in (*pool.table.columns, known.LOSS, "run_id", "seed")]
        kept = table.loc[runs.rows.index, wanted]
        return kept.assign(**{KNOWN: name}).set_axis([f"{name}:{row}" for row in kept.index])

    def _like_the_candidates(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        """Where the table varies a parameter that the sweep fixes, keep the runs that have the sweep's value."""
        read = {*self.pool.columns.values(), *self.pool.variable_names}
        for parameter, value in self.plan.points[0].params.items():
            if parameter in read or parameter in self.plan.varied or "seed" in columns.words(parameter):
                continue
            column = columns.counterpart(parameter, [each for each in table.columns if each not in read])
            if column and self.pool.table[parameter].astype(str).nunique() == 1:
                is_alike = table[column].map(label) == label(value)
                if is_alike.any() and not is_alike.all():
                    count = (~is_alike).sum()
                    self.warnings[f"{count} runs in {name} are left out, since their {column} is not {value}"] = None
                    table = table[is_alike]
        return table
