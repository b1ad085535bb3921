"""Rows that are alike in every cell, where no `item` tells a copy from a second, equal item."""

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pno_lightning.data.table import cells
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.sheet import Sheet, first
from pno_lightning.errors import InputError

SAMPLE = 5000  # rows
RARE = 0.1  # of the rows, which look like another
FEWEST = 3  # different rows, to see that an instance is there twice


def are_rare(instances: Instances, outcomes: list[str]) -> bool:
    """Whether rows seldom look alike by chance, even before their outcomes are known."""
    sheet = instances.sheet
    ignored = set(map(sheet.find, [*instances.columns, *outcomes]))
    places = [place for place in range(len(sheet.headers)) if place not in ignored]
    rows, counts = np.arange(min(len(sheet), SAMPLE)), []
    for compared in (places, [*places, *ignored]):  # a copy stays one in all the columns
        tied, codes = _alike(sheet, compared, rows, np.zeros_like(rows))
        counts.append(len(rows) - len(tied) + codes.max(initial=-1) + 1)
    return bool(counts[0] > (1 - RARE) * counts[1]) and not Twins.of(instances).are_usual


class Twins(NamedTuple):
    """The rows that repeat an earlier one of their instance."""

    copies: np.ndarray
    originals: np.ndarray  # of each copy
    doubled: np.ndarray  # whether most of each instance's rows have one
    are_usual: bool  # whether many other instances have some too, as with coarse numbers

    @classmethod
    def of(cls, instances: Instances) -> "Twins":
        sheet, owners = instances.sheet, instances.codes
        tied, codes = _alike(sheet, range(len(sheet.headers)), np.arange(len(sheet)), owners)
        firsts = tied[cells.first_rows(codes)] if len(tied) else tied
        is_copy = tied != firsts[codes]
        repeated, extra = (
            np.bincount(owners[rows], minlength=len(instances)) for rows in (firsts, tied[is_copy])
        )
        doubled = (repeated >= FEWEST) & (2 * repeated > np.bincount(owners) - extra)
        are_usual = np.count_nonzero(extra[~doubled]) > max(1, RARE * (~doubled).sum())
        return cls(tied[is_copy], firsts[codes][is_copy], doubled, bool(are_usual))


def hold(instances: Instances) -> None:
    """Refuse an instance that is mostly there twice, and note any other copies."""
    sheet, owners = instances.sheet, instances.codes
    copies, originals, doubled, are_usual = Twins.of(instances)
    if are_usual or not len(copies):
        return
    faulty = instances.drop_if_allowed(doubled, "whose rows are there twice")
    if (instance := first(faulty)) is not None:
        place = np.argmax(owners[copies] == instance)
        raise InputError(
            f"{sheet.name}: most rows of {instances.name(instance)} are there twice, as row "
            f"{sheet.rows[copies[place]]} repeats row {sheet.rows[originals[place]]}. Remove "
            f"the copies{instances.remedy}. If they are real, add a column that tells them apart."
        )
    if len(copies := copies[instances.kept[owners[copies]]]):
        instances.notes.append(
            f"{len(copies):,} row(s) repeat another of their instance in every cell, and count as "
            f"further items. The first is row {sheet.rows[copies[0]]}."
        )


def _alike(
    sheet: Sheet, places: Iterable[int], rows: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that equal another of their code in those columns, with a code for each kind."""
    for place in places:
        with contextlib.suppress(InputError):  # of a column that has no use
            encoded = sheet.text(sheet.headers[place]).take(rows).dictionary_encode()
            codes = cells.joint_codes([codes, encoded.indices.to_numpy().astype(np.int64)])
        tied = np.bincount(codes)[codes] > 1
        rows, codes = rows[tied], codes[tied]
        if not len(rows):
            break
    return rows, cells.distinct(codes)[1]
