"""Features from earlier periods, and from the other items of the same instance."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pno_lightning.data.table import cells
from pno_lightning.data.table.extremes import absurd, usual_extent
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


class Derived:
    """A sheet's derived columns. Instances that lack their past are left out at once.

    Args:
        series: The columns whose values stay the same from a row to its earlier ones.
        order: Each row's rank, which says who its neighbours are.
        history: More rows to look back at.
        needed: The instances for which a missing past is an error.
    """

    def __init__(
        self,
        wanted: Series,
        instances: Instances,
        series: list[str],
        order: np.ndarray,
        history: Periods | None,
        needed: np.ndarray,
    ) -> None:
        self.wanted, self.instances, self.order = wanted, instances, order
        self.extents: dict[str, list[float] | None] = {}
        self.notes: list[str] = []
        if taken := [name for name in wanted.names if name in instances.sheet]:
            raise InputError(
                f"{instances.sheet.name} has a column {taken[0]!r}, which is derived. Rename it."
            )
        self._lagged: dict[str, np.ndarray] = {}
        if not wanted.windows:
            return
        self._past = past = _Past(instances, series, history)
        deciding = bool(needed.any())
        self._values = {column: past.values(column, deciding) for column in wanted.looked_back}
        lacking = np.zeros(len(instances), bool)
        for name, (column, window) in wanted.windows.items():
            self._lagged[name], without = past.mean(self._values[column], window)
            past.require(without, column, window, needed)
            lacking |= without
        if deciding and lacking.any():  # the first rows are the past
            numbers = past.own.numbers[instances.first_rows]
            instances.kept &= numbers >= numbers[~lacking].min()
        instances.drop(lacking, "without the earlier periods that lags need")
        for column, window in wanted.windows.values():
            past.refuse_disputed(column, self._values[column], window)

    def sheet(self, trained: dict[str, list[float] | None], judging: np.ndarray) -> Sheet:
        """The sheet with those columns.

        A slip such as 999999 is kept out of means and neighbours, in which it would spoil many
        rows. A plain lag carries it to one row, where that feature's own rule meets it.

        Args:
            trained: Each column's usual extent, as far as training has learned it.
            judging: The rows that tell the extent of any other.
        """
        sheet, self.extents = self.instances.sheet, dict(trained)
        for column in self.wanted.rolling:
            values = self._values[column]
            if (sound := self._sound(column, values, judging, self._past.groups)) is not values:
                for name, (source, window) in self.wanted.windows.items():
                    if source == column and len(window) > 1:
                        self._lagged[name] = self._past.mean(sound, window)[0]
        sheet = sheet.with_columns(self._lagged)
        added: dict[str, np.ndarray] = {}
        for column in self.wanted.relative:
            values = cells.numbers(sheet, column)
            sound = self._sound(column, values, judging, self.instances.codes)
            names = (f"{column} {how}" for how in RELATIONS)
            added |= dict(zip(names, _beside(self.instances, sound, self.order), strict=True))
        return sheet.with_columns(added)

    def _sound(
        self, column: str, values: np.ndarray, judging: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Without its slips. Most of a group is none, and stays to be refused as another unit."""
        if column not in self.extents:
            self.extents[column] = usual_extent(values[judging])
        extent = self.extents[column]
        if extent is None or not (far := absurd(values, *extent)).any():
            return values
        codes = np.unique(groups, return_inverse=True)[1]
        far &= (np.bincount(codes, far) <= np.maximum(np.bincount(codes) / 2, 1))[codes]
        note = (
            f"Column {column!r}: {far.sum():,} value(s) so far outside training's range that "
            "means and neighbours leave them out."
        )
        if far.any() and note not in self.notes:
            self.notes.append(note)
        return np.where(far, np.nan, values)


class _Past:
    """Finds the row of the same series and slot in an earlier period."""

    def __init__(self, instances: Instances, series: list[str], history: Periods | None) -> None:
        assert instances.periods
        self.instances, self.own = instances, instances.periods
        self.sources = [self.own, *([history] if history else [])]
        self.numbers = np.concatenate([source.numbers for source in self.sources])
        slots = np.concatenate([source.slots for source in self.sources])
        codes = [self._codes(column) for column in series]
        self.series = cells.joint_codes(codes) if codes else np.zeros_like(slots)
        self.groups = self.series * (np.ptp(self.numbers) + 1) + self.numbers - self.numbers.min()
        # With one row a period, as at each month's end, its time in the period doesn't matter.
        own = self.groups[: len(self.own.numbers)]
        self.slots = slots * (len(cells.distinct(own)[0]) < len(own))
        self.keys = self.groups * (self.slots.max() + 1) + self.slots
        self.origins = np.repeat(range(len(self.sources)), [len(s.sheet) for s in self.sources])
        # The table's own rows replace the history's, so only those of one source can disagree.
        self.times = (self.groups * (slots.max() + 1) + slots) * 2 + self.origins
        self.has_twins = len(cells.distinct(self.times)[0]) < len(slots)

    def _codes(self, column: str) -> np.ndarray:
        text = pa.concat_arrays([source.sheet.text(column) for source in self.sources])
        return cells.canonical(text).dictionary_encode().indices.to_numpy().astype(np.int64)

    def values(self, column: str, deciding: bool) -> np.ndarray:
        """The column's numbers in the table's own rows, and then in the history's."""
        return np.concatenate(
            [
                cells.numbers(source.sheet, column)
                if column in source.sheet or not (source is self.own and deciding)
                else np.full(len(source.sheet), np.nan)  # tomorrow's rows need not have it
                for source in self.sources
            ]
        )

    def mean(self, values: np.ndarray, window: range) -> tuple[np.ndarray, np.ndarray]:
        """Each row's mean over those periods back, and which instances lack them.

        A slot that the clocks skipped takes the one before it.
        """
        count = len(self.own.numbers)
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
        return total / np.where(found > 0, found, np.nan), share <= MOST_SLOTS * self.slots.any()

    def refuse_disputed(self, column: str, values: np.ndarray, window: range) -> None:
        """Refuse to look back at a time for which two rows have different values."""
        if not self.has_twins:
            return
        may_repeat = np.concatenate([source.clocks_may_change for source in self.sources])
        rows = np.flatnonzero(~np.isnan(values) & ~may_repeat)
        _, earliest, inverse = np.unique(self.times[rows], return_index=True, return_inverse=True)
        twins = rows[earliest[inverse]]  # the one that would count
        differ = values[rows] != values[twins]
        rows, twins = rows[differ], twins[differ]
        disputed = np.where(np.isnan(values), np.nan, np.isin(np.arange(len(values)), twins))
        reason = f"whose lags meet two values of {column!r} for one time"
        row = self.instances.first_faulty(self.mean(disputed, window)[0] > 0, reason)
        if row is None:
            return
        met = np.isin(self.numbers[row] - self.numbers[rows], window)
        at = np.argmax(met & (self.series[rows] == self.series[row]))
        origin = self.origins[rows[at]]
        source, start = self.sources[origin], np.searchsorted(self.origins, origin)
        sheet, later, earlier = source.sheet, rows[at] - start, twins[at] - start
        raise sheet.fault(
            later,
            column,
            f"{sheet.cell(later, source.column)} has {sheet.cell(later, column)!r} here, and "
            f"{sheet.cell(earlier, column)!r} in an earlier row. Lags look back at it, so keep "
            "only the right one.",
        )

    def require(self, lacking: np.ndarray, column: str, window: range, needed: np.ndarray) -> None:
        instances, period = self.instances, self.own.period
        if lacking.all() and not needed.any():
            needed = lacking
        if (instance := first(lacking & needed)) is not None:
            back = f"{window[0]} to " * (len(window) > 1) + str(window[-1])
            remedy = "Add those rows, or give their file as `history=`."
            if len(self.sources) > 1:
                remedy = "Add them to the history."
            raise InputError(
                f"{instances.sheet.name}: {instances.name(instance)} needs the history of "
                f"{column!r} from {back} {period}(s) before, for its lags, and that is missing, "
                f"or blank in {1 - MOST_SLOTS:.0%} of the rows or more. {remedy}"
            )


def _beside(instances: Instances, values: np.ndarray, order: np.ndarray) -> Iterator[np.ndarray]:
    """In the order of `RELATIONS`. The first and last items are their own missing neighbours."""
    import pandas as pd

    rows = np.lexsort([order, instances.codes])
    column = pd.Series(values[rows], rows)
    groups = column.groupby(instances.codes[rows])
    neighbours = (groups.shift(step).fillna(column) for step in (1, -1))
    for derived in (*neighbours, groups.rank(pct=True), column - groups.transform("mean")):
        yield derived.sort_index().to_numpy()
