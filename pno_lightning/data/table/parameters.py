"""A problem's predicted and known parameters, from their columns."""

import logging

import numpy as np
from lightning.pytorch.utilities import rank_zero_only

from pno_lightning.data.table import cells
from pno_lightning.data.table.layout import ABSENT, Layout
from pno_lightning.errors import InputError, require_choice
from pno_lightning.problems import Problem

LISTED = 5  # gaps in one message


@rank_zero_only
def tell(message: str) -> None:
    logging.getLogger("lightning.pytorch").info(message)


class Parameters:
    def __init__(
        self, problem: Problem, predict: dict[str, str], known: dict[str, list[str]]
    ) -> None:
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be a Problem, such as Knapsack(), not {problem!r}.")
        if not isinstance(predict, dict) or not predict:
            raise InputError("predict must map a parameter to its column, like {values: profit}.")
        self.problem, self.predict, self.known = problem, dict(predict), known
        self.decided = problem.primary or problem.objective  # its items are the decision's
        self.per_item = [self.decided, *problem.per_item]
        kind = type(problem).__name__
        for name in predict:
            require_choice(f"parameter to predict in {kind}", name, dict.fromkeys(self.per_item))
        for name in known:
            require_choice(f"{kind} parameter", name, [self.decided, *problem.parameter_names])
            if name in predict or not known[name]:
                raise InputError(f"known {name} needs a column, and can't be predicted too.")
        missing = problem.missing([*predict, *known])
        if problem.fixed_objective is None and self.decided not in (*predict, *known, *missing):
            missing.append(self.decided)
        if missing:
            raise InputError(
                f"{kind} needs {' and '.join(missing)}: give it to the problem, or its column "
                "under `known`."
            )

    @property
    def columns(self) -> list[str]:
        return [*self.predict.values(), *(name for names in self.known.values() for name in names)]

    def read(
        self, layout: Layout, with_targets: bool, drop: bool
    ) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
        """The labels, the oracle's keywords, and which instances have all of them."""
        given = [name for name in (*self.predict, *self.known) if name in self.per_item]
        with_decisions = [self.decided] if layout.columns else []
        layout.place(list(dict.fromkeys(given + with_decisions)), len(self.predict) > 1)
        complete = np.ones(len(layout.instances), bool)

        def values(name: str, column: str) -> np.ndarray:
            read, gaps = self._column(layout, name, column)
            if len(gaps):
                _report_gaps(layout, column, gaps, drop, with_targets)
                complete[layout.instances.codes[gaps]] = False
            return np.nan_to_num(read)

        known = {}
        for name, columns in self.known.items():
            parts = [values(name, column) for column in columns]
            known[name] = parts[0] if len(parts) == 1 else np.stack(parts, axis=1)
        labels = [
            values(name, column) if with_targets else np.zeros(layout.rows[name].shape)
            for name, column in self.predict.items()
        ]
        for name in given:
            if (absent := layout.rows[name] == ABSENT).any():
                if not layout.problem.may_omit_items:
                    instance, place = np.argwhere(absent)[0]
                    raise InputError(
                        f"{layout.sheet.name}: {layout.instances.name(instance)} has no row for "
                        f"the item {layout.item(name, place)}, whose {name} the problem needs."
                    )
                known["mask"] = ~absent
        return np.concatenate(labels, axis=1), known, complete

    def _column(self, layout: Layout, name: str, column: str) -> tuple[np.ndarray, np.ndarray]:
        """The parameter for each instance, and the rows with a gap in it."""
        numbers = cells.numbers(layout.sheet, column)
        if name in self.per_item:
            rows = layout.rows[name]
            values = np.where(rows == ABSENT, 0.0, numbers[rows])
        else:
            rows, values = layout.instances.first_rows, layout.instances.constant(column, numbers)
        return values, np.sort(rows[np.isnan(values)])


def _report_gaps(layout: Layout, column: str, rows: np.ndarray, drop: bool, may_drop: bool) -> None:
    sheet, instances = layout.sheet, layout.instances
    affected = np.unique(instances.codes[rows])
    names = "; ".join(map(instances.name, affected[:LISTED])) + "; …" * (len(affected) > LISTED)
    if drop:
        tell(f"Dropped {len(affected):,} instance(s) with a gap in {column!r}: {names}.")
        return
    listed = ", ".join(str(sheet.rows[row]) for row in rows[:LISTED]) + ", …" * (len(rows) > LISTED)
    remedy = ", or drop those instances with --data.incomplete drop" * may_drop
    raise sheet.fault(
        rows[0],
        column,
        f"the number is missing, in {len(rows):,} row(s): {listed} ({names}). Fill it in{remedy}.",
    )
