"""A problem's predicted and known parameters, from their columns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pno_lightning.data.table import cells
from pno_lightning.data.table.declared import declared
from pno_lightning.data.table.extremes import FAR, isolated
from pno_lightning.data.table.layout import Layout
from pno_lightning.data.table.names import ABSENT
from pno_lightning.data.table.sheet import Sheet, first, some
from pno_lightning.errors import InputError, require_choice
from pno_lightning.problems import Problem


class Values(NamedTuple):
    """What the rows say of each instance."""

    labels: np.ndarray  # [instances, labels], the predicted parameters side by side
    rows: np.ndarray  # [instances, items], the row with each item's features, or ABSENT
    known: dict[str, np.ndarray]  # the oracle's keywords


@dataclass
class Parameters:
    """Which columns feed which of the problem's parameters."""

    problem: Problem
    predict: dict[str, list[str]]
    known: dict[str, list[str]]

    def __post_init__(self) -> None:
        problem = self.problem
        if not isinstance(problem, Problem):
            raise InputError(f"problem must be a Problem, such as Knapsack(), not {problem!r}.")
        self.decided = problem.primary or problem.objective  # its items are the decision's
        self.per_item = [self.decided, *problem.per_item]
        kind = type(problem).__name__
        for name in self.predict:
            require_choice(f"parameter to predict in {kind}", name, dict.fromkeys(self.per_item))
        for name in self.known:
            require_choice(f"{kind} parameter", name, [self.decided, *problem.parameter_names])
            if name in self.predict or not self.known[name]:
                raise InputError(f"known {name} needs a column, and can't be predicted too.")
        given = [*self.predict, *self.known]
        missing = problem.missing(given)
        if problem.fixed_objective is None and self.decided not in (*given, *missing):
            missing.append(self.decided)
        if missing:
            raise InputError(
                f"{kind} needs {' and '.join(missing)}: give it to the problem, or its column "
                "under `known`."
            )

    @property
    def targets(self) -> list[str]:
        return [column for columns in self.predict.values() for column in columns]

    @property
    def columns(self) -> list[str]:
        return [*self.targets, *(column for columns in self.known.values() for column in columns)]

    def read(self, layout: Layout, with_targets: bool) -> Values:
        fed = (self.predict if with_targets else {}) | self.known
        numbers = {c: cells.numbers(layout.sheet, c) for columns in fed.values() for c in columns}
        by_row = [name for name in (*self.predict, *self.known) if name in self.per_item]
        layout.complete_problem(len(self.predict) > 1)
        placed = dict.fromkeys(by_row + [self.decided] * layout.items.have_names)
        layout.place(
            {name: declared(layout.problem, name) for name in placed},
            {name: numbers[columns[0]] for name, columns in fed.items()},
        )
        values = {}
        for name, columns in fed.items():
            parts = [_gathered(layout, name, column, numbers[column]) for column in columns]
            values[name] = parts[0] if len(parts) == 1 else np.stack(parts, axis=1)
        rows = np.concatenate([layout.rows(layout.placements[n]) for n in self.predict], axis=1)
        labels = np.zeros(rows.shape)
        if with_targets:
            labels = np.concatenate([values.pop(name) for name in self.predict], axis=1)
        return Values(labels, rows, values | _mask(layout, by_row))


def refuse_extremes(layout: Layout, column: str) -> None:
    """One outcome of 999999 would outweigh all the others, in training and in the scores."""
    instances, sheet = layout.instances, layout.sheet
    extreme = isolated(cells.numbers(sheet, column))
    if (row := instances.first_faulty(extreme, f"with an absurd {column!r}")) is not None:
        raise sheet.fault(
            row,
            column,
            f"{sheet.cell(row, column)!r} is over {FAR} times as far from the median as any other "
            f"number, like a slip or a code for a gap. Mend it{instances.remedy}. If it is real, "
            "give --data.extremes keep.",
        )


def _gathered(layout: Layout, name: str, column: str, numbers: np.ndarray) -> np.ndarray:
    """The parameter, or one column's part of it, for each instance."""
    instances, placement = layout.instances, layout.placements.get(name)
    if placement is None:
        rows, values = instances.first_rows, instances.constant(column, numbers)
    else:
        rows = layout.rows(placement)
        values = numbers[rows]
        if placement.repeats:
            places = instances.codes * placement.width + placement.places
            groups = np.where(placement.places == ABSENT, -1, places)
            values = instances.shared(column, numbers, groups, rows.size, " for that item")
        values = np.where(rows == ABSENT, 0.0, values.reshape(rows.shape))
    _refuse_gaps(layout, column, np.sort(rows[np.isnan(values)]))
    return np.nan_to_num(values)


def _refuse_gaps(layout: Layout, column: str, rows: np.ndarray) -> None:
    sheet: Sheet = layout.sheet
    instances = layout.instances
    faulty = instances.drop_if_allowed(instances.holding(rows), f"with a gap in {column!r}")
    if len(rows := rows[faulty[instances.codes[rows]]]):
        listed = some((sheet.rows[row] for row in rows), len(rows))
        raise sheet.fault(
            rows[0],
            column,
            f"the number is missing, in {len(rows):,} row(s): {listed} "
            f"({instances.listed(np.flatnonzero(faulty))}). Fill it in{instances.remedy}.",
        )


def _mask(layout: Layout, by_row: list[str]) -> dict[str, np.ndarray]:
    """The items that each instance has, if some lack any."""
    instances, mask = layout.instances, {}
    for name in by_row:
        absent = layout.rows(layout.placements[name]) == ABSENT
        lacking = absent.any(axis=1) & instances.kept
        if layout.problem.may_omit_items and lacking.any():
            mask["mask"] = ~absent
        elif (instance := first(instances.drop_if_allowed(lacking, "that lack items"))) is not None:
            labels = np.array(layout.placements[name].labels())[absent[instance]]
            raise InputError(
                f"{layout.sheet.name}: {instances.name(instance)} has no row for the item "
                f"{some(labels, len(labels))}, whose {name} the problem needs. Add it"
                f"{instances.remedy}."
            )
    return mask
