"""Features from earlier periods, and from the other items of the same instance."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pno_lightning.data.table import cells
from pno_lightning.data.table.extremes import isolated
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.periods import HOUR, Periods
from pno_lightning.data.table.sheet import Sheet, first, plain_header
from pno_lightning.errors import InputError

MAX_WINDOW = 10_000  # periods
MOST_SLOTS = 0.75  # of an instance must have their past
RELATIONS = ("before", "after", "rank", "less mean")


@dataclass
class Series:
    """What to derive from which columns. Lags and windows count in periods."""

    lags: dict[str, list[int]]
    rolling: dict[str, list[int]]
    relative: list[str]

    def __post_init__(self) -> None:
        for setting, given in {"lags": self.lags, "rolling": self.rolling}.items():
            for column, counts in given.items():
                if not counts or not all(type(n) is int and 0 < n <= MAX_WINDOW for n in counts):
                    raise InputError(
                        f"{setting} of {column!r} must be whole numbers of periods from 1 to "
                        f"{MAX_WINDOW:,}, not {counts}: the period being decided is not yet known."
                    )
        self.windows = {
            f"{column} lag {lag}": (column, range(lag, lag + 1))
            for column, lags in self.lags.items()
            for lag in lags
        }
        # A column's shortest lag says how late it arrives, so its means start there too.
        delays = {plain_header(column): min(lags) for column, lags in self.lags.items()}
        for column, lengths in self.rolling.items():
            delay = delays.get(plain_header(column), 1)
            self.windows |= {
                f"{column} mean {n}": (column, range(delay, delay + n)) for n in lengths
            }
        self.looked_back = list(dict.fromkeys([*self.lags, *self.rolling]))
        self.names = [*self.windows, *(f"{c} {how}" for c in self.relative for how in RELATIONS)]

    def extended(
        self,
        instances: Instances,
        series: list[str],
        order: np.ndarray,
        history: Periods | None,
        needed: np.ndarray,
    ) -> Sheet:
        """The sheet with the derived columns. Instances that lack their past are left out.

        Args:
            series: The columns whose values stay the same from a row to its earlier ones.
            order: Each row's rank, which says who its neighbours are.
            history: More rows to look back at.
            needed: The instances for which a missing past is an error.
        """
        sheet = instances.sheet
        if taken := [name for name in self.names if name in sheet]:
            raise InputError(
                f"{sheet.name} has a column {taken[0]!r}, which is derived. Rename it."
            )
        if self.windows:
            past = _Past(instances, series, history)
            lagged = {name: past.mean(*window, needed) for name, window in self.windows.items()}
            if needed.any() and past.lacking.any():  # deciding: the first rows are the past
                numbers = past.own.numbers[instances.first_rows]
                instances.kept &= numbers >= numbers[~past.lacking].min()
            instances.drop(past.lacking, "without the earlier periods that lags need")
            sheet = sheet.with_columns(lagged)
        added = {
            f"{column} {how}": values
            for column in self.relative
            for how, values in zip(
                RELATIONS, _beside(instances, _sound(sheet, column), order), strict=True
            )
        }
        return sheet.with_columns(added) if added else sheet


class _Past:
    """Finds the row of the same series and slot in an earlier period."""

    def __init__(self, instances: Instances, series: list[str], history: Periods | None) -> None:
        assert instances.periods
        self.instances, self.own = instances, instances.periods
        self.lacking = np.zeros(len(instances), bool)
        self.sources = [self.own, *([history] if history else [])]
        self.numbers = np.concatenate([source.numbers for source in self.sources])
        slots = np.concatenate([source.slots for source in self.sources])
        codes = [self._codes(column) for column in series]
        self.series = cells.joint_codes(codes) if codes else np.zeros_like(slots)
        self.groups = self.series * (np.ptp(self.numbers) + 1) + self.numbers - self.numbers.min()
        # With one row a period, as at each month's end, its time in the period doesn't matter.
        own = self.groups[: len(self.own.numbers)]
        self.slots = slots * (len(np.unique(own)) < len(own))
        self.keys = self.groups * (self.slots.max() + 1) + self.slots

    def _codes(self, column: str) -> np.ndarray:
        text = pa.concat_arrays([source.sheet.text(column) for source in self.sources])
        return cells.canonical(text).dictionary_encode().indices.to_numpy().astype(np.int64)

    def mean(self, column: str, window: range, needed: np.ndarray) -> np.ndarray:
        """Over those periods back. A slot that the clocks skipped takes the one before it."""
        count = len(self.own.numbers)
        values = np.concatenate(
            [
                _sound(source.sheet, column)
                if column in source.sheet or not (source is self.own and needed.any())
                else np.full(count, np.nan)  # tomorrow's rows need not have it
                for source in self.sources
            ]
        )
        filled = np.flatnonzero(~np.isnan(values))
        keys, rows = np.unique(self.keys[filled], return_index=True)
        rows, numbers, span = filled[rows], self.own.numbers, self.slots.max() + 1
        total, found = np.zeros(count), np.zeros(count)
        for lag in window if len(rows) else ():
            wanted = self.keys[:count] - lag * span
            at = rows[(np.searchsorted(keys, wanted, "right") - 1).clip(min=0)]
            early = wanted - self.keys[at]
            usable = (self.numbers[at] == numbers - lag) & (self.series[at] == self.series[:count])
            usable &= (early >= 0) & (early <= HOUR)
            total += np.where(usable, values[at], 0)
            found += usable
        reaches = numbers - window[-1] >= self.numbers[filled].min(initial=numbers.max())
        codes = self.instances.codes
        share = np.bincount(codes, (found > 0) & reaches) / np.bincount(codes)
        # Items come and go, but slots don't.
        self._require(share <= MOST_SLOTS * self.slots.any(), column, window, needed)
        return total / np.where(found > 0, found, np.nan)

    def _require(self, lacking: np.ndarray, column: str, window: range, needed: np.ndarray) -> None:
        instances, period = self.instances, self.own.period
        if lacking.all() and not needed.any():
            needed = lacking
        if (instance := first(lacking & needed)) is not None:
            back = f"{window[0]} to " * (len(window) > 1) + str(window[-1])
            raise InputError(
                f"{instances.sheet.name}: {instances.name(instance)} needs the history of "
                f"{column!r} from {back} {period}(s) before, for its lags, and that is missing. "
                "Add those rows, or give their file as --data.history."
            )
        self.lacking |= lacking


def _sound(sheet: Sheet, column: str) -> np.ndarray:
    values = cells.numbers(sheet, column)
    return np.where(isolated(values), np.nan, values)


def _beside(instances: Instances, values: np.ndarray, order: np.ndarray) -> Iterator[np.ndarray]:
    """In the order of `RELATIONS`. The first and last items are their own missing neighbours."""
    import pandas as pd

    rows = np.lexsort([order, instances.codes])
    column = pd.Series(values[rows], rows)
    groups = column.groupby(instances.codes[rows])
    neighbours = (groups.shift(step).fillna(column) for step in (1, -1))
    for derived in (*neighbours, groups.rank(pct=True), column - groups.transform("mean")):
        yield derived.sort_index().to_numpy()
