"""Numbers so far from all the others that they are a slip, or a code for a gap, like 999999."""

import numpy as np

FAR = 30  # times as far from the median as any other number
FEW, FEW_SHARE = 3, 0.05  # at most so many different ones, in so many of the rows
ENOUGH = 20  # other numbers that differ from the median


def isolated(values: np.ndarray) -> np.ndarray:
    """Which values stand alone. A heavy tail has no such gap below it, and stays."""
    filled = values[~np.isnan(values)]
    if len(filled) <= ENOUGH:
        return np.zeros(len(values), bool)
    distance = np.abs(values - np.median(filled))
    sizes, counts = np.unique(distance[distance > 0], return_counts=True)
    for top in range(min(FEW, len(sizes) - 2), 0, -1):
        rare = counts[-top:].sum() <= max(1, FEW_SHARE * len(filled))
        if rare and counts[:-top].sum() >= ENOUGH and sizes[-top] > FAR * sizes[-top - 1]:
            return distance >= sizes[-top]
    return np.zeros(len(values), bool)
