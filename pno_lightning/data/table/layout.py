"""Each row's place among its instance's items."""

import re
from dataclasses import dataclass

import numpy as np

from pno_lightning.data.table import cells
from pno_lightning.data.table.instances import Instances
from pno_lightning.errors import InputError, suggest
from pno_lightning.problems import BipartiteMatching, Knapsack, Problem

ABSENT = -1
MAX_PADDING = 20  # padded items for each real one
ALWAYS_FITS = 2**24  # padded items

Item = tuple[str, ...]


@dataclass
class Layout:
    """`rows[parameter]` is `[instances, items]`: the row that holds each item, or `ABSENT`.

    Args:
        item_order: The items of a problem of fixed size that doesn't name them, if known already.
    """

    instances: Instances
    columns: list[str]
    problem: Problem
    item_order: list[list[str]] | None

    def __post_init__(self) -> None:
        self.sheet = self.instances.sheet
        self.rows: dict[str, np.ndarray] = {}
        self.keys = [cells.keys(self.sheet, column) for column in self.columns]
        self.codes = cells.joint_codes(self.keys) if self.keys else np.arange(len(self.sheet))

    def place(self, parameters: list[str], several_predicted: bool) -> None:
        if isinstance(self.problem, BipartiteMatching) and len(self.columns) == 2:
            left, right = (self._ranks(keys.codes) for keys in self.keys)
            sides = {"left": int(left.max()) + 1, "right": int(right.max()) + 1}
            self.problem = self.problem.with_arguments(**sides)
            return self._place_alike(parameters, left * sides["right"] + right)
        if self.problem.lacks:
            if len(self.columns) != 2:
                raise InputError(
                    f"{type(self.problem).__name__} needs {self.problem.lacks}: give them, or name "
                    "the two columns of an edge's ends as `item`."
                )
            self._refuse_empty_items()
            self.problem = self.problem.completed(self._items())
        if self.columns and self.problem.item_names(parameters[0]):
            return self._place_by_name(parameters)
        if self.problem.size and self.columns:
            return self._place_alike(parameters, self._places_in_order())
        if self.problem.size:
            self._require_full_size(parameters)
        places = self._ranks(self.codes)
        if several_predicted and isinstance(self.problem, Knapsack) and not self.problem.size:
            weights = np.full(places.max() + 1, self.problem.fixed["weights"].item())
            self.problem = self.problem.with_arguments(weights=weights)
        return self._place_alike(parameters, places)

    def item(self, parameter: str, place: int) -> str:
        names = self.problem.item_names(parameter) or {}
        own = (" to ".join(name) for name, at in names.items() if at == place)
        return next(own, " ".join(self.item_order[place]) if self.item_order else str(place))

    def _place_alike(self, parameters: list[str], places: np.ndarray) -> None:
        self._refuse_empty_items()
        width = self.problem.width(parameters[0]) if self.problem.size else None
        self.rows = dict.fromkeys(parameters, self._matrix(places, width or int(places.max()) + 1))

    def _place_by_name(self, parameters: list[str]) -> None:
        items, placed = self._items(), np.zeros(len(self.sheet), bool)
        known: dict[Item, int] = {}
        for parameter in parameters:
            names = self.problem.item_names(parameter) or {}
            lowered = {tuple(cell.lower() for cell in name): at for name, at in names.items()}
            width = self.problem.width(parameter) or 0
            if len(set(lowered.values())) < width:
                raise InputError(
                    f"some of the problem's items in {parameter} have the same name in lower case, "
                    "so rows can't tell them apart. Rename them, or leave `item` out."
                )
            places = np.array([lowered.get(item, ABSENT) for item in items])[self.codes]
            self.rows[parameter] = self._matrix(places, width)
            known |= lowered
            placed |= places != ABSENT
        self._refuse_unknown(~placed, list(known))

    def _places_in_order(self) -> np.ndarray:
        """Where the problem has lists by position, the items' order must be beyond doubt."""
        self._refuse_empty_items()
        items, size = self._items(), self.problem.size
        if self.item_order is None:
            patterns = {re.sub(r"\d+", "0", " ".join(item)) for item in items}
            as_listed = (np.diff(np.unique(self.codes, return_index=True)[1]) > 0).all()
            if len(items) != size or not (len(patterns) == 1 or as_listed):
                raise InputError(
                    f"{self.sheet.name} has {len(items)} different items in {self.columns}, and "
                    f"the problem has {size} by position. List them in that order as `item_order`, "
                    "or take the problem's lists from `known` columns."
                )
            self.item_order = list(map(list, items))
        order = {
            tuple(cell.lower() for cell in item): at for at, item in enumerate(self.item_order)
        }
        if not len(order) == len(self.item_order) == size:
            raise InputError(f"item_order must list the problem's {size} items, each once.")
        places = np.array([order.get(item, ABSENT) for item in items])[self.codes]
        self._refuse_unknown(places == ABSENT, list(order))
        return places

    def _items(self) -> list[Item]:
        """The distinct items, by code, without their empty cells."""
        rows = np.unique(self.codes, return_index=True)[1]
        names = [keys.names.take(keys.codes[rows]).to_pylist() for keys in self.keys]
        return [tuple(filter(None, item)) for item in zip(*names, strict=True)]

    def _ranks(self, codes: np.ndarray) -> np.ndarray:
        """Each row's rank among the distinct codes of its own instance."""
        span = codes.max() + 1
        pairs, inverse = np.unique(self.instances.codes * span + codes, return_inverse=True)
        return (
            inverse
            - np.searchsorted(pairs, np.arange(len(self.instances)) * span)[self.instances.codes]
        )

    def _matrix(self, places: np.ndarray, width: int) -> np.ndarray:
        count, owners = len(self.instances), self.instances.codes
        if count * width > max(ALWAYS_FITS, MAX_PADDING * len(places)):
            raise InputError(
                f"{self.sheet.name}: {count:,} instances, each padded to the largest's {width:,} "
                f"items, are over {MAX_PADDING} times its rows. Check `instance` and `item`, or "
                "leave out the few largest instances."
            )
        matrix, rows = np.full((count, width), ABSENT), np.flatnonzero(places != ABSENT)
        matrix[owners[rows[::-1]], places[rows[::-1]]] = rows[::-1]
        for row in rows[matrix[owners[rows], places[rows]] != rows][:1]:
            earlier = self.sheet.rows[matrix[owners[row], places[row]]]
            raise self.sheet.fault(
                row,
                self.columns[-1],
                f"{self._spelled(row)!r} is repeated in {self.instances.name(owners[row])}, "
                f"which has it in row {earlier} too.",
            )
        return matrix

    def _spelled(self, row: int) -> str:
        return " ".join(self.sheet.cell(row, column) for column in self.columns).strip()

    def _refuse_unknown(self, unknown: np.ndarray, known: list[Item]) -> None:
        for row in np.flatnonzero(unknown)[:1]:
            hint = suggest(self._spelled(row), map(" ".join, known))
            cause = f"the problem has no item {self._spelled(row)!r}. {hint}"
            raise self.sheet.fault(row, self.columns[-1], cause)

    def _refuse_empty_items(self) -> None:
        for column, keys in zip(self.columns, self.keys, strict=True):
            for row in np.flatnonzero(keys.codes == keys.names.index("").as_py())[:1]:
                raise self.sheet.fault(row, column, "it is empty, but must name the row's item.")

    def _require_full_size(self, parameters: list[str]) -> None:
        if self.problem.item_names(parameters[0]) != self.problem.item_names(parameters[-1]):
            raise InputError(f"to tell the rows of {' and '.join(parameters)} apart, give `item`.")
        counts, size = np.bincount(self.instances.codes), self.problem.width(parameters[0])
        for instance in np.flatnonzero(counts != size)[:1]:
            raise self.sheet.fault(
                self.instances.first_rows[instance],
                self.instances.columns[0],
                f"{self.instances.name(instance)} has {counts[instance]} rows, but the problem has "
                f"{size} items. Name the column that tells which they are as `item`.",
            )
