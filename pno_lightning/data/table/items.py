"""What each row's item is called, and which items a problem's lists by position stand for."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.table import cells, names, witness
from pno_lightning.data.table.instances import TOTALS, Instances
from pno_lightning.data.table.names import ABSENT, Item
from pno_lightning.data.table.sheet import first, some
from pno_lightning.errors import InputError

Axis = dict[str, Any]  # `columns` by number, and their `items` in a parameter's order


@dataclass
class Items:
    """The rows' items, numbered in the order of their names, or else of their times or rows.

    Args:
        columns: The columns that name an item. The column of times stands for a row's slot.
        order: The items in the order of the problem's lists, if that is known.
    """

    instances: Instances
    columns: list[str]
    order: list[list[str]] | None

    def __post_init__(self) -> None:
        self.sheet, periods = self.instances.sheet, self.instances.periods
        time = self.sheet.find(periods.column) if periods else None
        self.series = [column for column in self.columns if self.sheet.find(column) != time]
        keys = {column: cells.keys(self.sheet, column) for column in self.series}
        self.changes_clocks = np.zeros(len(self.instances), bool)
        if periods and (not self.columns or self.series != self.columns):
            groups = cells.joint_codes([self.instances.codes, *(k.codes for k in keys.values())])
            slots = periods.slot_keys(groups)
            self.changes_clocks = periods.change_clocks(self.instances.codes, slots)
            self.columns = self.columns or [periods.column]
            keys = {column: keys.get(column, slots) for column in self.columns}
        self.keys = list(keys.values())
        self.codes = np.arange(len(self.sheet))
        if self.keys:
            self.codes = cells.joint_codes([each.codes for each in self.keys])

    @cached_property
    def first_rows(self) -> np.ndarray:
        return cells.first_rows(self.codes)

    @cached_property
    def cells(self) -> list[Item]:
        """Each code's item."""
        parts = [each.names.take(each.codes[self.first_rows]).to_pylist() for each in self.keys]
        return list(zip(*parts, strict=True))

    @cached_property
    def own_ranks(self) -> np.ndarray:
        """Each row's rank among the items of its instance."""
        return self.ranks(self.codes)

    @property
    def have_names(self) -> bool:
        """Slots alone go by position: a model's hours may count from 0 or from 1."""
        return bool(self.series)

    def spelled(self, row: int) -> str:
        return " ".join(self.sheet.cell(row, column) for column in self.columns).strip()

    def labels(self) -> list[str]:
        parts = [
            cells.canonical(pa.array(part)).to_pylist() for part in zip(*self.cells, strict=True)
        ]
        return [" ".join(filter(None, item)) for item in zip(*parts, strict=True)]

    def as_edges(self) -> list[Item]:
        """The items, with one spelling for a vertex in both columns."""
        ends = [end for item in self.cells for end in item]
        spellings: dict[str, str] = {}
        same = cells.canonical(pa.array(ends)).to_pylist()
        ends = [spellings.setdefault(key, end) for key, end in zip(same, ends, strict=True)]
        return list(zip(ends[::2], ends[1::2], strict=True))

    def places(self, known: dict[Item, int], columns: list[int] | None = None) -> np.ndarray:
        """Each row's place among the known items, going by all or some of its columns."""
        items = [_part(item, columns or range(len(item))) for item in self.cells]
        return np.array(names.places(items, known))[self.codes]

    def ranks(self, codes: np.ndarray) -> np.ndarray:
        """Each row's rank among the distinct codes of its own instance."""
        span, owners = codes.max() + 1, self.instances.codes
        pairs, inverse = cells.distinct(owners * span + codes)
        return inverse - np.searchsorted(pairs, np.arange(len(self.instances)) * span)[owners]

    def refuse_empty(self) -> None:
        for column, keys in zip(self.columns, self.keys, strict=True):
            if (row := first(keys.codes == keys.names.index("").as_py())) is not None:
                raise self.sheet.fault(row, column, "it is empty, but must name the row's item.")

    def refuse_totals(self) -> None:
        """An item called Total is a subtotal if some column adds up to it, and else a name."""
        for column, keys in zip(self.columns, self.keys, strict=True):
            rows = cells.flags(pc.is_in(keys.names, pa.array(TOTALS)))[keys.codes]
            if rows.any() and any(self._adds_up(header, rows) for header in self.sheet.headers):
                self.sheet.refuse(rows, column, "is a row of totals. Remove such rows.")

    def _adds_up(self, column: str, totals: np.ndarray) -> bool:
        owners = self.instances.codes
        with contextlib.suppress(InputError):  # of a column that may have no use
            values = np.nan_to_num(cells.try_numbers(self.sheet, column).values)
            others = np.where(totals, 0, values)
            sums, terms = (np.bincount(owners, each)[owners] for each in (others, others != 0))
            return (np.isclose(values, sums, 0.01) & (terms > 1))[totals].mean() > 0.5
        return False

    def axis(self, name: str, shape: tuple[int, ...], values: np.ndarray | None) -> Axis:
        """The items that a parameter without names of its own stands for.

        They are all the table's items, or those of one column, or those in whose rows the
        parameter has `values`: whichever are as many as it has numbers.
        """
        for listed in self._listings(values):
            for columns, items in _arrangements(listed, shape):
                whole = len(columns) == len(self.columns)
                if whole or values is None or self.repeats_along(columns[0], values):
                    self._require_clear_order(name, columns, items)
                    return {"columns": columns, "items": list(map(list, items))}
        if self.order:
            raise InputError(
                f"item_order must list the problem's {math.prod(shape)} items, each once."
            )
        size = " by ".join(map(str, shape))
        raise InputError(
            f"{self.sheet.name} has {len(self.cells)} different items in {self.columns}, and the "
            f"problem's {name} has {size} by position. List them in that order as `item_order`, "
            "or take the problem's lists from `known` columns."
        )

    def _listings(self, values: np.ndarray | None) -> Iterator[list[Item]]:
        if self.order:
            listed = [tuple(cell.lower() for cell in item) for item in self.order]
            codes = self.places(
                {_part(item, range(len(item))): at for at, item in enumerate(listed)}
            )
        else:
            listed, codes = self.cells, self.codes
        yield listed
        filled = codes != ABSENT if values is None else (codes != ABSENT) & ~np.isnan(values)
        counts = np.bincount(codes[filled], minlength=len(listed))
        # An item that few instances have, such as a 25th hour, is none of the problem's.
        for least in (0, len(self.instances) / 2):
            yield [item for item, count in zip(listed, counts, strict=True) if count > least]

    def repeats_along(self, column: int, values: np.ndarray) -> bool:
        """Whether most rows of an instance that share this column's item share their value too."""
        filled = ~np.isnan(values)
        groups = cells.joint_codes([self.instances.codes, self.keys[column].codes])[filled]
        _, rows, inverse = np.unique(groups, return_index=True, return_inverse=True)
        return (values[filled] == values[filled][rows][inverse]).mean() > 0.9

    def _require_clear_order(self, name: str, columns: list[int], items: list[Item]) -> None:
        """Names must be numbered alike or listed in order, and the rows mustn't say otherwise."""
        for place, column in enumerate(columns if not self.order else ()):
            if self.columns[column] not in self.series:
                continue  # times have one order
            own, keys = {item[place] for item in items}, self.keys[column]
            spelled = keys.names.to_pylist()
            used = np.isin(spelled, list(own))[keys.codes]
            steady = witness.steady_order(self.instances.codes[used], keys.codes[used])
            in_order = (np.diff(witness.as_listed(keys.codes[used])) > 0).all()
            if steady is not None and not _agrees(steady, [spelled[code] for code in steady]):
                listed, by_name = (
                    some((spelled[code] for code in codes), len(codes))
                    for codes in (steady, np.sort(steady))
                )
                doubt = f": the rows have {listed}, but by name they go {by_name}"
            elif in_order or (np.diff(self.first_rows) > 0).all() or _are_numbered(list(own)):
                continue
            else:
                doubt = ""
            raise InputError(
                f"the problem's {name} goes by position, and the order of the items in "
                f"{self.sheet.name}, column {self.columns[column]!r}, is not clear{doubt}. List "
                "them in the problem's order as `item_order`, or take its lists from `known`."
            )


def _agrees(ranks: np.ndarray, listed: list[str]) -> bool:
    """Whether items that are always listed so leave no doubt that their names give the order."""
    if witness.is_monotone(ranks) or sorted(listed) in (listed, listed[::-1]):  # as text is sorted
        return True
    numbers = witness.varying_numbers(listed) or []
    places = sorted(map(int, numbers[0])) if len(numbers) == 1 else []
    count = len(listed)
    return places in ([*range(count)], [*range(1, count + 1)]) and not witness.wraps(ranks)


def are_counted(names: set[str]) -> bool:
    """Whether their order is that of numbers or of single letters, as in `x1` and `site a`."""
    names = names - {""}
    stems = {re.sub(r"(^|[\W_])[a-z]$", "", name) for name in names}
    return len(stems) < 2 or _are_numbered(list(names))


def _are_numbered(spelled: list[str]) -> bool:
    """Dates that end in their year aren't, since their first number counts least."""
    if cells.matches(pa.array(spelled), cells.TIME).all():
        return True
    numbers = witness.varying_numbers(spelled)
    dated = all(re.search(r"\d\D+(19|20)\d\d$", name) for name in spelled)
    return numbers is not None and not (dated and len(numbers) > 1)


def _part(item: Item, columns: Any) -> Item:
    return tuple(item[column] for column in columns if item[column])


def _arrangements(
    listed: list[Item], shape: tuple[int, ...]
) -> Iterator[tuple[list[int], list[Item]]]:
    """The ways to fill that shape: a column for each axis, whole items, or one column's."""
    count, size = min(map(len, listed), default=0), math.prod(shape)
    sides = [
        list(dict.fromkeys(filter(None, (item[at] for item in listed)))) for at in range(count)
    ]
    if len(shape) == count > 1:
        for columns in itertools.permutations(range(count)):
            if tuple(len(sides[at]) for at in columns) == shape:
                yield list(columns), list(itertools.product(*(sides[at] for at in columns)))
        return
    if len(set(listed)) == len(listed) == size:
        yield list(range(count)), listed
    for at in range(count if count > 1 else 0):
        if len(sides[at]) == size:
            yield [at], [(cell,) for cell in sides[at]]
