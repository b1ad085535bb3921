"""Families of variables and constraints, as modelling libraries spell their members' names.

gurobipy writes `ship[north,a]`, Pyomo `ship(north_a)`, and PuLP `ship_north_a`.
"""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pno_lightning.problems.parameters import ItemNames

Cells = tuple[str, ...]
# A file doesn't keep its members' order, so all of its families are put in one order of keys.
KeyOrder = Sequence[str] | None

BRACKETED = re.compile(r"(.+?)_?[\[(](.*)[\])]")


class Family(NamedTuple):
    """Members of a model that share a stem, with the cells that tell them apart."""

    places: list[int]
    cells: list[Cells]

    @property
    def shape(self) -> tuple[int, ...]:
        """A grid's sides where the cells run through one in order, and else the count."""
        if self.cells == [()]:
            return ()
        if len(set(map(len, self.cells))) == 1:
            sides = [list(dict.fromkeys(side)) for side in zip(*self.cells, strict=True)]
            is_full = math.prod(map(len, sides)) == len(self.cells)
            if is_full and list(itertools.product(*sides)) == self.cells:
                return tuple(map(len, sides))
        return (len(self.cells),)

    def ordered(self, key_order: KeyOrder) -> "Family":
        """With numbers by value and text as in `key_order`. Without one, it stays as it is."""
        if key_order is None:
            return self
        rank = {text: place for place, text in enumerate(key_order)}

        def key(member: int) -> list[tuple[bool, float]]:
            return [
                (True, part)
                if isinstance(part, float)
                else (False, rank.setdefault(part, len(rank)))
                for part in _parts(self.cells[member])
            ]

        order = sorted(range(len(self.cells)), key=key)
        return Family([self.places[i] for i in order], [self.cells[i] for i in order])


def _parts(cells: Cells) -> Iterator[str | float]:
    """The numbers in a member's cells, and the text between them."""
    for cell in cells:
        if re.fullmatch(r"-?\d+(\.\d+)?", cell):
            yield float(cell)
        else:
            pieces = filter(None, (piece.strip("_") for piece in re.split(r"(\d+)", cell)))
            yield from (float(piece) if piece.isdecimal() else piece for piece in pieces)


def text_keys(found: Iterable[Family]) -> list[str]:
    """The text in those families' cells, in the order in which it first appears."""
    parts = (part for family in found for cells in family.cells for part in _parts(cells))
    return list(dict.fromkeys(part for part in parts if isinstance(part, str)))


def split(name: str) -> tuple[str, Cells]:
    """A name's stem, and the cells in its brackets."""
    found = BRACKETED.fullmatch(name)
    if not found:
        return name, ()
    return found[1], tuple(cell.strip(" _'\"") for cell in found[2].split(","))


def families(
    names: Sequence[str], stems: Iterable[str] = (), key_order: KeyOrder = None
) -> dict[str, Family]:
    """Each name in one family. `stems` settle where names without brackets are cut."""
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    longest_first, whole = sorted(stems, key=len, reverse=True), set(names)
    for place, name in enumerate(names):
        stem, cells = split(name)
        hinted = next((s for s in longest_first if name.startswith(f"{s}_")), None)
        if cells or name in longest_first:
            groups[stem, "bracketed" if cells else "alone"].append(place)
        elif hinted is not None and hinted not in whole:
            groups[hinted, "hinted"].append(place)
        else:
            first = name.partition("_")[0]
            is_cut = first and first not in whole
            groups[(first, "guessed") if is_cut else (name, "alone")].append(place)
    found: dict[str, Family] = {}
    for (stem, kind), places in groups.items():
        own = [names[place] for place in places]
        if kind == "guessed":
            shared = os.path.commonprefix([name.split("_")[:-1] for name in own])  # noqa: RUF071
            stem, kind = ("_".join(shared), kind) if len(own) > 1 else (own[0], "alone")
        apart = [split(n)[1] if kind in ("bracketed", "alone") else _after(stem, n) for n in own]
        if stem in found or (stem in whole and kind != "alone"):  # the stem means something else
            found |= {names[place]: Family([place], [()]) for place in places}
        else:
            found[stem] = Family(places, apart).ordered(key_order)
    return found


def all_families(names: Sequence[str], key_order: KeyOrder = None) -> dict[str, Family]:
    """Every family that the names allow, overlapping where they can be cut in several places."""
    found: dict[str, Family] = defaultdict(lambda: Family([], []))
    for place, name in enumerate(names):
        stem, cells = split(name)
        cuts = [name[: cut.start()] for cut in re.finditer(r"(?<=.)_(?=.)", name)]
        for own in [stem] if cells else cuts:
            found[own].places.append(place)
            found[own].cells.append(cells or _after(own, name))
    return {stem: family.ordered(key_order) for stem, family in found.items()}


def _after(stem: str, name: str) -> Cells:
    return tuple(name[len(stem) + 1 :].split("_"))


def described(family: Family, names: Sequence[str]) -> dict[str, Any]:
    """A family's items as plain data."""
    items = None if family.shape == () else list(map(list, family.cells))
    return {"items": items, "names": [names[place] for place in family.places]}


def item_names(
    cells: Sequence[Sequence[str]] | None, names: Sequence[str] | None
) -> ItemNames | None:
    """Each item under its cells, those cells cut or joined at `_`, and its whole name."""
    if cells is None:
        return None
    exact = [tuple(map(str, own)) for own in cells]
    joined = [("_".join(own),) for own in exact]
    whole = [(name,) for name in names or ()]
    found: ItemNames = {}
    for spelling in (whole, exact, joined, [tuple(own.split("_")) for (own,) in joined]):
        if len(set(spelling)) == len(spelling):
            found = {key: place for place, key in enumerate(spelling) if any(key)} | found
    return found


def described_variables(
    names: Sequence[str], stems: Iterable[str] = (), key_order: KeyOrder = None
) -> dict[str, Any]:
    """The families of a model's variables as plain data."""
    return {
        stem: described(family, names) | {"places": np.reshape(family.places, family.shape)}
        for stem, family in families(names, stems, key_order).items()
    }
