"""A problem's predicted and known parameters, from their columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pno_lightning.data.table import cells, names, units
from pno_lightning.data.table.extremes import CODES, FAR_FOR_A_CODE, isolated, isolated_so_far
from pno_lightning.data.table.layout import Layout
from pno_lightning.data.table.names import ABSENT
from pno_lightning.data.table.sheet import Sheet, first, plain_header, some
from pno_lightning.errors import InputError, require_choice, suggest
from pno_lightning.problems import Problem
from pno_lightning.problems.parameters import ItemNames, Parameter, open_names


class Values(NamedTuple):
    """What the rows say of each instance."""

    labels: np.ndarray  # [instances, labels], the predicted parameters side by side
    rows: np.ndarray  # [instances, items], the row with each item's features, or ABSENT
    known: dict[str, np.ndarray]  # the oracle's keywords


@dataclass
class Parameters:
    """Which columns feed which of the problem's parameters.

    One column gives a vector or a matrix by row, and one number by instance. Several give a vector
    by instance, one number each, or else the rows or columns of a matrix.
    """

    problem: Problem
    predict: dict[str, list[str]]
    known: dict[str, list[str]]

    def __post_init__(self) -> None:
        if not isinstance(self.problem, Problem):
            raise InputError(
                f"problem must be a Problem, such as Knapsack(), not {self.problem!r}."
            )
        declared, kind = self.problem.parameters, type(self.problem).__name__
        amounts = [n for n, p in declared.items() if p.choices is None]
        for name in self.predict:
            require_choice(f"{kind} parameter to predict:", name, amounts)
        for name in self.known:
            require_choice(f"{kind} parameter", name, declared)
            if name in self.predict or not self.known[name]:
                raise InputError(f"known {name} needs a column, and can't be predicted too.")
        self.fed = self.predict | self.known
        if missing := open_names(declared, self.fed):
            raise InputError(
                f"{kind} needs {' and '.join(missing)}: give it to the problem, or its column "
                "under `known`."
            )
        self.by_row = [name for name in self.fed if self._goes_by_row(name)]
        several = [name for name, columns in self.predict.items() if len(columns) > 1]
        self.shares_features = not self.predict.keys() & set(self.by_row)
        unsized = [n for n in self.predict if not (declared[n].per_item or declared[n].size)]
        if unsized and len(self.predict) > 1:
            raise InputError(f"{kind}'s {unsized[0]} can only be predicted alone.")
        self.widths = [len(self.predict[name]) for name in unsized] or None
        if several and not self.shares_features:
            raise InputError(
                f"to predict {several[0]} from several columns, give one for each of its numbers, "
                "and predict nothing by row. Or give it one column, and a row for each item."
            )

    def _goes_by_row(self, name: str) -> bool:
        own, count = self.problem.parameters[name], len(self.fed[name])
        stacks = name in self.known and own.may_omit  # as a knapsack's rows of weights do
        if own.per_item and stacks:
            return True
        if own.size == count or not (own.per_item or own.size):
            return False
        if own.per_item and (count == 1 or count in (own.shape or ())):
            return True
        raise InputError(f"{name} has {own.size} number(s), which {count} column(s) can't give.")

    @property
    def targets(self) -> list[str]:
        return [column for columns in self.predict.values() for column in columns]

    @property
    def columns(self) -> list[str]:
        return [column for columns in self.fed.values() for column in columns]

    def read(self, layout: Layout, with_targets: bool) -> Values:
        layout.complete_problem(len(self.predict) > 1, self.by_row)
        declared, fed = layout.problem.parameters, self.fed if with_targets else self.known
        numbers = {
            name: [_numbers(layout.sheet, column, name, declared[name]) for column in columns]
            for name, columns in fed.items()
        }
        placed = {name: self._along_rows(name, declared[name]) for name in self.by_row}
        priced = declared.get(layout.problem.objective)
        if priced and priced.items and layout.items.have_names:  # its items may have rows too
            placed.setdefault(layout.problem.objective, priced)
        layout.place(placed, {name: parts[0] for name, parts in numbers.items()})
        values = {}
        for name, columns in fed.items():
            parts = [
                _gathered(layout, name if name in self.by_row else None, *column)
                for column in zip(columns, numbers[name], strict=True)
            ]
            across = len(shape := declared[name].shape or ()) == 2 and shape[1] == len(parts)
            values[name] = np.stack(parts, -1 if across else 1) if len(parts) > 1 else parts[0]
        own_row = layout.leading_rows()[:, None]
        rows = [
            layout.rows(layout.placements[name]) if name in self.by_row else own_row
            for name in self.predict
        ]
        count = len(layout.instances)
        labels = [
            values.pop(name).reshape(count, -1)
            if with_targets
            else np.zeros((count, own.shape[1] * len(columns)))
            for own, (name, columns) in zip(rows, self.predict.items(), strict=True)
        ]
        features = own_row if self.shares_features else np.concatenate(rows, axis=1)
        return Values(np.concatenate(labels, axis=1), features, values | self._mask(layout))

    def _along_rows(self, name: str, own: Parameter) -> Parameter:
        """The side of a matrix that runs down the rows, where columns give the other."""
        count = len(self.fed[name])
        if count == 1 or not own.shape or len(own.shape) != 2:
            return own
        side = 0 if own.shape[1] == count else 1
        places = {
            n[side : side + 1]: int(np.unravel_index(at, own.shape)[side])
            for n, at in (own.items or {}).items()
            if len(n) == 2
        }
        return replace(own, shape=(own.shape[side],), items=places or None)

    def _mask(self, layout: Layout) -> dict[str, np.ndarray]:
        """The items that each instance has, if some lack any."""
        instances, declared, mask = layout.instances, layout.problem.parameters, {}
        by_item = [name for name in self.predict if declared[name].per_item or declared[name].size]
        maskable = all(declared[name].may_omit and name in self.by_row for name in by_item)
        for name in self.by_row:
            absent = layout.rows(layout.placements[name]) == ABSENT
            lacking = absent.any(axis=1) & instances.kept
            if maskable and declared[name].may_omit and lacking.any():
                mask["mask"] = ~absent
            elif (
                instance := first(instances.drop_if_allowed(lacking, "that lack items"))
            ) is not None:
                labels = np.array(layout.placements[name].labels())[absent[instance]]
                raise InputError(
                    f"{layout.sheet.name}: {instances.name(instance)} has no row for the item "
                    f"{some(labels, len(labels))}, whose {name} the problem needs. Add it"
                    f"{instances.remedy}."
                )
        return mask


def _numbers(sheet: Sheet, column: str, name: str, parameter: Parameter) -> np.ndarray:
    """A column's numbers by row. Names, such as a vertex's, stand for theirs."""
    if parameter.choices is None:
        found = cells.try_numbers(sheet, column)
        sheet.refuse(found.unreadable, column, "is not a finite number.")
        if found.unit.isalpha() and parameter.in_constraints:  # kilograms may meet tonnes
            cause = f"has a unit, which the model can't check. Give {name} as plain numbers."
            sheet.refuse(~np.isnan(found.values), column, cause)
        sheet.numeric.add(sheet.find(column))
        units.hold(sheet, column, found.values, found.is_typed)
        return found.values
    keys = cells.keys(sheet, column)
    choices: ItemNames = {(choice,): number for choice, number in parameter.choices.items()}
    numbers = np.array(names.places([(cell,) for cell in keys.names.to_pylist()], choices))
    unknown = ((numbers == ABSENT) & ~cells.is_gap(keys.names))[keys.codes]
    if (row := first(unknown)) is not None:
        hint = suggest(sheet.cell(row, column), parameter.choices)
        sheet.refuse(unknown, column, f"is no possible {name}. {hint}")
    return np.where(numbers == ABSENT, np.nan, numbers)[keys.codes]


def refuse_extremes(layout: Layout, column: str, times: np.ndarray | None) -> None:
    """One outcome of 999999 would outweigh all the others, in training and in the scores.

    With each instance's rank in `times`, no later outcome has a say in whether it is dropped.
    """
    instances, sheet = layout.instances, layout.sheet
    values = cells.numbers(sheet, column)
    extreme = to_drop = isolated(values)
    if times is not None and instances.droppable.any():
        to_drop = isolated_so_far(values, times[instances.codes])
    instances.drop_if_allowed(instances.holding(to_drop), f"with an absurd {column!r}")
    if (row := first(extreme & instances.kept[instances.codes])) is not None:
        raise sheet.fault(
            row,
            column,
            f"{sheet.cell(row, column)!r} is many times as far from the median as any other "
            f"number, like a slip or a code for a gap. Mend it{instances.remedy}. If it is real, "
            'give `extremes="keep"`.',
        )


def refuse_codes(layout: Layout, column: str) -> None:
    """A known -999 that is far beyond all of training's numbers stands for a gap."""
    instances, sheet, key = layout.instances, layout.sheet, plain_header(column)
    if key not in sheet.trained_units or key not in sheet.units:
        return
    limit = FAR_FOR_A_CODE * sheet.trained_units[key]["largest"]
    if sheet.units[key]["largest"] > limit:
        coded = np.isin(np.abs(cells.numbers(sheet, column)), CODES[limit < CODES])
        if (row := instances.first_faulty(coded, f"with an absurd {column!r}")) is not None:
            raise sheet.fault(
                row,
                column,
                f"{sheet.cell(row, column)!r} is far beyond training's numbers, like a code for a "
                f'gap. Mend it{instances.remedy}. If it is real, give `extremes="keep"`.',
            )


def _gathered(layout: Layout, name: str | None, column: str, numbers: np.ndarray) -> np.ndarray:
    """One column's part of a parameter for each instance: by row, if `name` is given."""
    instances = layout.instances
    if name is None:
        rows, values = instances.first_rows, instances.constant(column, numbers)
    else:
        placement = layout.placements[name]
        rows = layout.rows(placement)
        values = numbers[rows]
        if not layout.items.have_names:
            spare = (
                (placement.places == ABSENT) & ~np.isnan(numbers) & instances.kept[instances.codes]
            )
            cause = f"is beyond the {placement.width} numbers of {name}. Empty it, or give `item`."
            layout.sheet.refuse(spare, column, cause)
        if placement.repeats:
            places = instances.codes * placement.width + placement.places
            groups = np.where(placement.places == ABSENT, -1, places)
            values = instances.shared(column, numbers, groups, rows.size, " for that item")
        values = np.where(rows == ABSENT, 0.0, values.reshape(rows.shape))
    _refuse_gaps(layout, column, np.sort(rows[np.isnan(values)]))
    return np.nan_to_num(values)


def _refuse_gaps(layout: Layout, column: str, rows: np.ndarray) -> None:
    sheet, instances = layout.sheet, layout.instances
    faulty = instances.drop_if_allowed(instances.holding(rows), f"with a gap in {column!r}")
    if len(rows := rows[faulty[instances.codes[rows]]]):
        listed = some((sheet.rows[row] for row in rows), len(rows))
        raise sheet.fault(
            rows[0],
            column,
            f"the number is missing, in {len(rows):,} row(s): {listed} "
            f"({instances.listed(np.flatnonzero(faulty))}). Fill it in{instances.remedy}.",
        )
