"""`target.known`: runs that were trained elsewhere. They cost nothing, and are fitted with the sweep's own."""

import math
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from sweep_tool.choose.history import History
from sweep_tool.errors import SweepError
from sweep_tool.laws.options import ARMS, KNOWN, split_names
from sweep_tool.laws.table.columns import roles_of
from sweep_tool.laws.table.compute import SIZES
from sweep_tool.laws.table.files import read_table
from sweep_tool.laws.table.groups import label
from sweep_tool.laws.table.joining import KNOWN_LOSS, under_own_names
from sweep_tool.laws.table.points import Pooled, average_seeds
from sweep_tool.planning.plan import Plan
from sweep_tool.roles import SEED_KEY, Role
from sweep_tool.roles.hints import counterpart
from sweep_tool.spec.project import is_sweep_file
from sweep_tool.store.snapshot import LEVELS_ABOVE
from sweep_tool.target.pool import Pool


class Known:
    def __init__(self, plan: Plan, pool: Pool) -> None:
        """Read the tables now, so that `plan` finds their faults. A sweep's runs are read at each look."""
        self.plan, self.pool = plan, pool
        self.warnings: dict[str, None] = {}  # used as an ordered set
        self.faults: dict[str, None] = {}  # likewise
        self.names = plan.sweep.spec.target.known if plan.sweep.spec.target else []
        self._paths = plan.sweep.known_paths
        self._tables: dict[str, tuple[int, pd.DataFrame]] = {}  # for each name, with how many runs it was made from
        for number, (name, path) in enumerate(zip(self.names, self._paths, strict=True)):
            origin = plan.sweep.file.origin("target", "known", number)
            if not path.is_file():
                raise origin.error(f"there is no file {path}; its path starts at this file's folder")
            if path == plan.sweep.path or path in self._paths[:number]:
                raise origin.error("its runs would count twice; remove it")
            if (
                not os.path.isabs(name)
                and Path(os.path.relpath(path, plan.sweep.root)).parts.count("..") > LEVELS_ABOVE
            ):
                self.faults[f"workers cannot reach {name}, so far above the project; write it as {path}"] = None
            if not is_sweep_file(path):
                plan.planner.files.note(path)
                try:
                    self._tables[name] = 0, self._as_own(read_table(path), name)
                except SweepError as error:
                    raise origin.error(str(error)) from None

    def runs(self, history: History) -> pd.DataFrame:
        """Return every known run under the sweep's own names, with its file in the column `KNOWN`."""
        for number, (name, path) in enumerate(zip(self.names, self._paths, strict=True)):
            if not is_sweep_file(path):
                continue
            rows = history.ledger.known.get(path, ())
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
        sizes = [column for symbol, column in pool.columns.items() if symbol in SIZES and column in pool.table]
        others = [each for each in pool.variable_names if each in pool.table]
        assert spec.metric
        table = under_own_names(
            table,
            pool.spec.roles,
            (spec.fit and spec.fit.loss) or spec.metric.name,
            read=[*sizes, *split_names(pool.columns.get(ARMS)), *others],
            tuned=[pool.columns[symbol] for symbol in ("lr", "batch") if symbol in pool.columns],
        )
        table = self._like_the_candidates(table[table[KNOWN_LOSS] > 0], name)
        law, runs = pool.read(table)
        try:
            runs.rows = runs.rows.assign(loss=table[KNOWN_LOSS])
            runs.columns["loss"] = KNOWN_LOSS
            average_seeds(replace(runs, rows=runs.rows[runs.rows.loss < math.inf], left_out={}), law.keys(runs.rows))
        except Pooled as pooled:
            self.faults[
                f"the runs in {name} also differ in {pooled.names[0]}, which the law would ignore; fix that key "
                "under params, sweep it too, or keep the rows of one value"
            ] = None
        wanted = [each for each in table.columns if each in (*pool.table.columns, KNOWN_LOSS, "run_id", SEED_KEY)]
        kept = table.loc[runs.rows.index, wanted]
        return kept.assign(**{KNOWN: name}).set_axis([f"{name}:{row}" for row in kept.index])

    def _like_the_candidates(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        """Where the table varies a parameter that the sweep fixes, keep the runs that have the sweep's value."""
        read = {*self.pool.columns.values(), *self.pool.variable_names}
        unread, roles = [each for each in table.columns if each not in read], roles_of(table, {})
        for parameter, value in self.plan.points[0].params.items():
            if parameter in read or parameter in self.plan.varied or self.plan.roles.of(parameter) is Role.SEED:
                continue
            column = counterpart(parameter, self.plan.roles.of(parameter), unread, roles)
            if column and self.pool.table[parameter].astype(str).nunique() == 1:
                is_alike = table[column].map(label) == label(value)
                if is_alike.any() and not is_alike.all():
                    count = (~is_alike).sum()
                    self.warnings[f"{count} runs in {name} are left out, since their {column} is not {value}"] = None
                    table = table[is_alike]
        return table
