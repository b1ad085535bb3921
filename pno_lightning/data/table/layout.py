"""Each row's place in the parameters that it feeds."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pno_lightning.data.table import cells, names
from pno_lightning.data.table.items import Axis, Items, are_counted
from pno_lightning.data.table.names import ABSENT, Item
from pno_lightning.data.table.sheet import first, some
from pno_lightning.errors import InputError, suggest
from pno_lightning.problems import BipartiteMatching, Knapsack, Problem
from pno_lightning.problems.abilities import TakesItems, awaited
from pno_lightning.problems.parameters import Parameter

MAX_PADDING = 20  # padded items for each real one
ALWAYS_FITS = 2**24  # padded items


@functools.lru_cache(16)
def _by_number(numbers: tuple[str, ...]) -> np.ndarray:
    return cells.natural_order(pa.array(numbers))


@dataclass
class Placement:
    """Where the rows stand in one parameter or variable."""

    places: np.ndarray  # [rows], or ABSENT
    width: int
    names: dict[Item, int] | None = None
    repeats: bool = False  # whether rows share a place, as a depot's routes share its stock

    def labels(self) -> list[str]:
        labels = {at: " ".join(name) for name, at in reversed((self.names or {}).items())}
        return [labels.get(place, str(place)) for place in range(self.width)]


@dataclass
class Layout:
    """The placement of each parameter that is fed by row, and the problem that they complete.

    Args:
        axes: For parameters without names, the items that training took them to stand for.
    """

    items: Items
    problem: Problem
    axes: dict[str, Axis]

    def __post_init__(self) -> None:
        self.instances, self.sheet = self.items.instances, self.items.sheet
        self.placements: dict[str, Placement] = {}
        self.shapes: dict[str, tuple[int, ...] | None] = {}
        self.has_own_items = True  # else the rows say what there is
        self._matched: Placement | None = None

    def complete_problem(self, several_predicted: bool, by_row: list[str]) -> None:
        """Give the problem what only the table can tell: its sides, its edges or its size."""
        items, problem = self.items, self.problem
        self.has_own_items = all(problem.parameters[name].size for name in by_row)
        if isinstance(problem, BipartiteMatching) and len(items.columns) == 2:
            items.refuse_empty()
            left, right = (items.ranks(keys.codes) for keys in items.keys)
            sides = {"left": int(left.max()) + 1, "right": int(right.max()) + 1}
            self.problem, self.has_own_items = problem.with_arguments(**sides), False
            self._matched = Placement(left * sides["right"] + right, math.prod(sides.values()))
        elif awaited(problem):
            if len(items.columns) != 2 or not isinstance(problem, TakesItems):
                raise InputError(
                    f"{type(problem).__name__} needs {awaited(problem)}: give them, or name "
                    "the two columns of an edge's ends as `item`."
                )
            items.refuse_empty()
            self.problem = problem.with_items(items.as_edges())
        elif several_predicted and isinstance(problem, Knapsack) and not problem.size:
            size, weight = items.own_ranks.max() + 1, problem.parameters["weights"].value
            self.problem = problem.with_arguments(weights=np.full(size, weight))

    def place(self, parameters: dict[str, Parameter], values: dict[str, np.ndarray]) -> None:
        """`values` has the numbers by row of those parameters whose columns are there."""
        items, self.shapes = self.items, {name: own.shape for name, own in parameters.items()}
        if not parameters:
            return
        named = items.have_names and any(each.items for each in parameters.values())
        if self._matched or not (self.has_own_items or named):
            items.refuse_empty()
            items.refuse_totals()
            ranks = items.own_ranks
            alike = self._matched or Placement(ranks, int(ranks.max()) + 1)
            self.placements = dict.fromkeys(parameters, alike)
        elif items.have_names:
            for name, parameter in parameters.items():
                self.placements[name] = self._by_name(name, parameter, values.get(name))
            self._refuse_unknown()
        else:
            self._place_in_order(parameters)
        for placement in self.placements.values():
            self._refuse_padding(placement.width)
        self._refuse_repeats()

    def rows(self, placement: Placement) -> np.ndarray:
        """`[instances, width]`: the row that holds each place, or `ABSENT`."""
        rows = np.flatnonzero(placement.places != ABSENT)
        if placement.repeats:  # the first item's row counts, wherever the file has it
            rows = rows[np.argsort(-self.items.codes[rows], kind="stable")]
        matrix = np.full((len(self.instances), placement.width), ABSENT)
        matrix[self.instances.codes[rows], placement.places[rows]] = rows
        return matrix

    def leading_rows(self) -> np.ndarray:
        """The row of each instance's first item."""
        order = np.lexsort([self.items.codes, self.instances.codes])
        return order[np.searchsorted(self.instances.codes[order], np.arange(len(self.instances)))]

    def beside_rows(
        self, shape: tuple[int, ...], known: dict[Item, int] | None
    ) -> Placement | None:
        """Where a variable's entries have rows of their own, if they do."""
        items, size = self.items, math.prod(shape)
        own = {name: each for name, each in self.placements.items() if not each.repeats}
        if not shape:
            return None
        if known and items.have_names:
            places = items.places(known)
            found = places != ABSENT
            # Some rows' numbers may match by chance, as slot 1 does the second of three machines.
            fits = found.all() or any(found[each.places != ABSENT].all() for each in own.values())
            return Placement(places, size, known) if fits and found.any() else None
        for name, each in own.items():
            # A state has one entry more than there are slots, and the last is left over.
            fitting = self.shapes[name] or (each.width,), (each.width + 1,)
            if shape in fitting or not self.has_own_items:
                in_order = self.has_own_items and not items.have_names
                return self._in_order(size, known, items.own_ranks) if in_order else each
        if items.have_names and self.placements:
            with contextlib.suppress(InputError):
                placement = self._on_axis(items.axis("", shape, None), size)
                return None if placement.repeats else placement
        return None

    def item_labels(self) -> tuple[list[str], np.ndarray]:
        """Names that tell an item again in another file, and each row's number among them."""
        if not (self.has_own_items and self.items.have_names):
            return ([] if self.has_own_items else self.items.labels()), self.items.codes
        labels: list[str] = []
        codes = np.full(len(self.sheet), ABSENT)
        for placement in self.placements.values():
            if (
                new := (codes == ABSENT) & (placement.places != ABSENT) & (not placement.repeats)
            ).any():
                codes[new] = placement.places[new] + len(labels)
                labels += placement.labels()
        return [*labels, ""], np.where(codes == ABSENT, len(labels), codes)

    def assumptions(self) -> Iterator[str]:
        """A sentence for each list by position that only the alphabet has matched with items."""
        for name, axis in self.axes.items():
            if listed := self._alphabetical(axis):
                yield (
                    f"The problem's {name} goes by position, and is taken to list {listed}. If its "
                    "order is another, give `item_order`."
                )

    def refuse_two_orders(self) -> None:
        """A list by position that has a named one's items surely has them in the same order."""
        by_position = [name for name in self.placements if self.axes.get(name, {}).get("items")]
        by_name = [name for name, own in self.placements.items() if own.names]
        for name, named in itertools.product(by_position, by_name):
            own, other = self.placements[name], self.placements[named]
            if named in by_position or (self.shapes[name], own.repeats) != (
                self.shapes[named],
                False,
            ):
                continue
            has_same_rows = np.array_equal(own.places == ABSENT, other.places == ABSENT)
            if has_same_rows and not other.repeats and (own.places != other.places).any():
                taken, listed = (some(each.labels(), each.width) for each in (own, other))
                raise InputError(
                    f"the problem's {named} lists {listed}, but its {name} goes by position, and "
                    f"would take {taken}. Give the first order as `item_order`, or name the "
                    f"entries of {name} too."
                )

    def _alphabetical(self, axis: Axis) -> str:
        """Its first items, if their names are words, which a sorted file lists in no real order."""
        sides = [set(side) for side in zip(*axis["items"], strict=True)]
        if self.items.order or all(map(are_counted, sides)):
            return ""
        return some((" ".join(item) for item in axis["items"]), len(axis["items"]))

    def _by_name(self, name: str, parameter: Parameter, values: np.ndarray | None) -> Placement:
        items, width = self.items, parameter.size or 0
        if not parameter.items:
            if name not in self.axes or len(self.axes[name]["items"]) != width:
                if len(items.columns) == 1:
                    items.refuse_empty()
                self.axes[name] = items.axis(name, parameter.shape or (width,), values)
                # A knapsack's lists are documented to be alphabetical by default.
                listed = self._alphabetical(self.axes[name])
                if listed and not isinstance(self.problem, Knapsack):
                    raise InputError(
                        f"the problem's {name} goes by position, and nothing tells which of "
                        f"{listed} comes first in it: {self.sheet.name} may just be sorted. List "
                        "the items in the problem's order as `item_order`."
                    )
            return self._on_axis(self.axes[name], width)
        if names.spelled_alike(parameter.items):
            raise InputError(
                f"some of the problem's items in {name} have the same name in lower case, "
                "so rows can't tell them apart. Rename them, or leave `item` out."
            )
        whole = Placement(items.places(parameter.items), width, parameter.items)
        if (whole.places != ABSENT).any() or len(items.columns) == 1:
            return whole
        # A vector beside a matrix goes by one of the item's columns.
        columns = self.axes.get(name, {}).get("columns") or range(len(items.columns))
        parts = {at: items.places(parameter.items, [at]) for at in columns}
        steady = [at for at, places in parts.items() if len(set(places) - {ABSENT}) == width]
        if len(steady) > 1 and values is not None:
            steady = [at for at in steady if items.repeats_along(at, values)]
        if not steady:
            return whole
        self.axes[name] = {"columns": steady[:1], "items": []}
        return Placement(parts[steady[0]], width, parameter.items, repeats=True)

    def _on_axis(self, axis: Axis, width: int) -> Placement:
        known = {tuple(filter(None, item)): at for at, item in enumerate(axis["items"])}
        repeats = len(axis["columns"]) < len(self.items.columns)
        return Placement(self.items.places(known, axis["columns"]), width, known, repeats)

    def _place_in_order(self, parameters: dict[str, Parameter]) -> None:
        """Rows count in the order of time, or of the file. A shorter list takes the first."""
        if len({min(map(len, p.items)) for p in parameters.values() if p.items}) > 1:
            raise InputError(f"to tell the rows of {' and '.join(parameters)} apart, give `item`.")
        instances, ranks = self.instances, self.items.own_ranks
        size = max(parameter.size or 0 for parameter in parameters.values())
        counts = np.bincount(instances.codes)
        self._refuse_repeats()
        if instances.droppable_for_clocks:
            odd = self.items.changes_clocks & (counts != size)
            instances.drop(odd, f"in which the clocks change, for a problem of {size} items")
        wrong = instances.drop_if_allowed(counts != size, f"that don't have {size} rows")
        if (instance := first(wrong)) is not None:
            advice = "Name the column that tells which they are as `item`"
            if instances.periods:
                clocks = self.items.changes_clocks[instance]
                advice = "The clocks change: give a problem of that size" if clocks else "Mend it"
            remedy = instances.remedy
            if instances.periods and len(counts) > 1 and np.median(counts) == counts[instance]:
                advice, remedy = "Most have as many, so give a problem of that size", ""
            raise self.sheet.fault(
                instances.first_rows[instance],
                instances.columns[0],
                f"{instances.name(instance)} has {counts[instance]} rows, but the problem has "
                f"{size} items. {advice}{remedy}.",
            )
        for name, parameter in parameters.items():
            self.placements[name] = self._in_order(parameter.size or 0, parameter.items, ranks)

    def _in_order(self, width: int, known: dict[Item, int] | None, ranks: np.ndarray) -> Placement:
        places = np.where(ranks < width, ranks, ABSENT)
        numbers = {
            at: name[0]
            for name, at in (known or {}).items()
            if len(name) == 1 and name[0].isdigit()
        }
        if self.instances.periods and len(numbers) == width:  # a file may list slot 10 before 2
            order = _by_number(tuple(numbers[at] for at in range(width)))
            places = np.where(places == ABSENT, ABSENT, order[places])
        return Placement(places, width, known)

    def _refuse_padding(self, width: int) -> None:
        count = len(self.instances)
        if count * width > max(ALWAYS_FITS, MAX_PADDING * len(self.sheet)):
            raise InputError(
                f"{self.sheet.name}: {count:,} instances, each padded to the largest's {width:,} "
                f"items, are over {MAX_PADDING} times its rows. Check `instance` and `item`, or "
                "leave out the few largest instances."
            )

    def _refuse_repeats(self) -> None:
        if not self.items.columns:
            return
        instances = self.instances
        unique = {id(p): p.places for p in self.placements.values() if not p.repeats}
        for codes in unique.values() or [self.items.codes]:
            pairs = instances.codes * (codes.max() + 2) + codes + 1
            different, inverse = cells.distinct(pairs)
            if len(different) == len(pairs):
                continue
            earliest = cells.first_rows(inverse)
            again = (earliest[inverse] != np.arange(len(codes))) & (codes != ABSENT)
            if (row := instances.first_faulty(again, "with an item twice")) is not None:
                own, other = (self.sheet.rows[at] for at in (row, earliest[inverse[row]]))
                where = "an earlier row" if own == other else f"row {other}"  # an index may repeat
                raise self.sheet.fault(
                    row,
                    self.items.columns[-1],
                    f"{self.items.spelled(row)!r} is repeated in "
                    f"{instances.name(instances.codes[row])}, which has it in "
                    f"{where} too. Mend it{instances.remedy}.",
                )

    def _refuse_unknown(self) -> None:
        placements, instances = self.placements.values(), self.instances
        unknown = np.all([placement.places == ABSENT for placement in placements], axis=0)
        if (row := instances.first_faulty(unknown, "with an item that the problem lacks")) is None:
            return
        spelled = self.items.spelled(row)
        if not spelled:
            self.items.refuse_empty()
        hint = suggest(spelled, (" ".join(name) for p in placements for name in p.names or ()))
        where = f"It is in {instances.name(instances.codes[row])}"
        cause = f"the problem has no item {spelled!r}. {hint} {where}: mend it{instances.remedy}."
        raise self.sheet.fault(row, self.items.columns[-1], cause)
