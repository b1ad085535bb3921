"""Numbers so far from all the others that they are a slip, or a code for a gap, like 999999."""

import numpy as np

FAR, FAR_FOR_A_CODE = 30, 5  # times as far from the median as any other number
CODES = 10.0 ** np.arange(3, 16) - 1
FEW, FEW_SHARE = 3, 0.05  # at most so many different ones, in so many of the rows
ENOUGH = 20  # other numbers that differ from the median


def absurd(values: np.ndarray, median: float, reach: float) -> np.ndarray:
    """Which values are far beyond `reach`, the others' greatest distance from the median."""
    distance = np.abs(values - median)
    far = distance > FAR_FOR_A_CODE * reach
    if far.any():
        far[far] = (distance[far] > FAR * reach) | np.isin(np.abs(values[far]), CODES)
    return far


def usual_extent(values: np.ndarray) -> list[float] | None:
    """The median and the reach of the numbers that don't stand alone, if they vary."""
    usual = values[~np.isnan(values) & ~isolated(values)]
    return _extent(usual) if len(usual) and np.ptp(usual) else None


def _extent(values: np.ndarray) -> list[float]:
    median = float(np.median(values))
    return [median, float(np.abs(values - median).max())]


def isolated_so_far(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Which values stood alone among those up to their own time, whatever came later."""
    alone, end = np.zeros(len(values), bool), 0
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[times[rows].argsort(kind="stable")]
    suspects = np.ones(len(rows), bool)  # of the rows after `end`
    while suspects.any():
        time = times[rows[end + suspects.argmax()]]
        start, end = (int(np.searchsorted(times[rows], time, side)) for side in ("left", "right"))
        past, later = rows[:end], rows[end:]
        alone[rows[start:end]] = isolated(values[past])[start:]
        alone[later] = np.isin(values[later], values[past][alone[past]])  # a code stays one
        suspects = absurd(values[later], *_extent(values[past][~alone[past]])) & ~alone[later]
    return alone


def isolated(values: np.ndarray) -> np.ndarray:
    """Which values stand alone. A heavy tail has no such gap below it, and stays."""
    filled = values[~np.isnan(values)]
    if len(filled) > ENOUGH:
        median = float(np.median(filled))
        sizes, counts = np.unique(np.abs(filled[filled != median] - median), return_counts=True)
        for top in range(min(FEW, len(sizes) - 2), 0, -1):
            count = counts[-top:].sum()
            rare = count <= max(1, FEW_SHARE * len(filled)) and counts[:-top].sum() >= ENOUGH
            if rare and (far := absurd(values, median, sizes[-top - 1])).sum() == count:
                return far
    return np.zeros(len(values), bool)
