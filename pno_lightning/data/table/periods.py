"""A column of timestamps, cut into periods on the local clock."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from pno_lightning.data.table import cells
from pno_lightning.data.table.chronology import Naming
from pno_lightning.data.table.dates import Reading, dates
from pno_lightning.data.table.sheet import Sheet

Period = Literal["hour", "day", "week", "month"]
UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M"}
HOUR, DAY = 3600, 86400  # seconds
IS_CHANGE_MONTH = np.isin(np.arange(1, 13), [3, 4, 9, 10, 11])


@dataclass
class Periods:
    """Each row's period, and its slot in that period."""

    sheet: Sheet
    column: str
    period: Period
    trained: Reading | None

    def __post_init__(self) -> None:
        self.dates = dates(self.sheet, self.column, self.trained)
        local = self.dates.local.astype("datetime64[s]")
        self.sheet.refuse(np.isnat(local), self.column, "is no time, but must give the row's.")
        shift = np.timedelta64(3 * (self.period == "week"), "D")  # NumPy's weeks start on Thursday
        whole = (local + shift).astype(f"datetime64[{UNITS[self.period]}]")
        self.numbers = whole.astype(np.int64)  # consecutive periods differ by one
        self.starts = whole.astype("datetime64[s]") - shift
        self.slots = (local - self.starts).astype(np.int64)  # seconds into the period
        since_saturday = (local.astype(np.int64) - 2 * DAY) % (7 * DAY)
        night = (since_saturday >= 21 * HOUR) & (since_saturday <= DAY + 4 * HOUR)
        night[night] = IS_CHANGE_MONTH[local[night].astype("datetime64[M]").astype(np.int64) % 12]
        self.clocks_may_change = night

    def name(self, row: int) -> str:
        return self.spelled(self.starts[row : row + 1])[0]

    def spelled(self, starts: np.ndarray) -> list[str]:
        unit = {"hour": "m", "month": "M"}.get(self.period, "D")
        return np.datetime_as_string(starts, unit).tolist()  # type: ignore[call-overload]

    def naming(self) -> Naming:
        starts, codes = cells.distinct(self.starts)
        names = pa.array(np.datetime_as_string(starts, "us").tolist(), pa.string())
        return Naming(cells.Keys(codes, names), codes, "date", self.dates.reading)

    def slot_keys(self, series: np.ndarray) -> cells.Keys:
        """The slots in time's order. `series` groups the rows in which each may occur once."""
        again = np.zeros(len(series), bool)
        if self.clocks_may_change.any():
            order = np.lexsort([self.dates.utc, self.slots, series])
            again[order[1:]] = (np.diff(series[order]) == 0) & (np.diff(self.slots[order]) == 0)
            again &= self.clocks_may_change
        # The hour that comes twice is gone through whole, and then once more.
        ranks = (self.slots // HOUR * 2 + again) * HOUR + self.slots % HOUR
        distinct, codes = cells.distinct(ranks)
        return cells.Keys(codes, _slot_names(tuple(distinct.tolist()), self.period))

    def change_clocks(self, instances: np.ndarray, slots: cells.Keys) -> np.ndarray:
        """Which instances have an hour twice, or lack one, in a night when clocks may change."""
        if not self.clocks_may_change.any():
            return np.zeros(instances.max() + 1, bool)
        order = np.lexsort([self.slots, instances])
        steps, inside = np.diff(self.slots[order]), np.diff(instances[order]) == 0
        usual = np.median(steps[inside & (steps > 0)]) if (inside & (steps > 0)).any() else 0
        leaps = order[1:][inside & (steps == usual + HOUR) & self.clocks_may_change[order[1:]]]
        repeats = cells.matches(slots.names, "again$")[slots.codes]
        changing = np.union1d(instances[leaps], instances[repeats])
        return np.isin(np.arange(instances.max() + 1), changing)


@functools.lru_cache(16)  # each new period has the slots of the last
def _slot_names(ranks: tuple[int, ...], period: Period) -> pa.Array:
    names = []
    for rank in ranks:
        hour, again = divmod(rank // HOUR, 2)
        names.append(_slot_name(hour * HOUR + rank % HOUR, period) + " again" * again)
    return pa.array(names)


def _slot_name(seconds: int, period: Period) -> str:
    day, clock = divmod(seconds, DAY)
    name = f"{clock // HOUR:02}:{clock // 60 % 60:02}" + f":{clock % 60:02}" * (clock % 60 > 0)
    return name if period in ("hour", "day") else f"day {day + 1} {name}"
