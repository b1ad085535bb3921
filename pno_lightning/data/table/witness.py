"""The file's own order, as a second witness to an order that was read from names."""

import re

import numpy as np

STEADY = 0.95  # of the steps from one item to the next
FEWEST_INSTANCES = 5  # fewer could agree by chance


def is_monotone(ranks: np.ndarray) -> bool:
    """Either way, since some files start with the latest."""
    steps = np.diff(ranks)
    return bool((steps >= 0).all() or (steps <= 0).all())


def wraps(ranks: np.ndarray) -> bool:
    """Whether they rise but for one fall to the start, as the hours of a night do."""
    return bool((np.diff(ranks) < 0).sum() == 1 and ranks[-1] < ranks[0])


def as_listed(codes: np.ndarray) -> np.ndarray:
    """The distinct codes, in the order of their first rows."""
    distinct, rows = np.unique(codes, return_index=True)
    return distinct[rows.argsort()]


def steady_order(instances: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """The items' codes in the order in which nearly all instances list them, if there is one."""
    rows = np.unique(instances * (codes.max() + 1) + codes, return_index=True)[1]
    rows = rows[np.lexsort([rows, instances[rows]])]
    owners, items = instances[rows], codes[rows]
    places = np.arange(len(rows)) - np.searchsorted(owners, owners)
    usual = np.bincount(items, places) / np.bincount(items).clip(min=1)
    rising = (np.diff(usual[items]) > 0)[np.diff(owners) == 0]
    if len(np.unique(owners)) < FEWEST_INSTANCES or not len(rising) or rising.mean() < STEADY:
        return None
    distinct = np.unique(items)
    return distinct[usual[distinct].argsort()]


def varying_numbers(names: list[str]) -> list[tuple[str, ...]] | None:
    """Each place in which the names' numbers differ, if they are otherwise written alike."""
    if len({re.sub(r"\d+", "0", name) for name in names}) != 1:
        return None
    places = zip(*(re.findall(r"\d+", name) for name in names), strict=True)
    return [numbers for numbers in places if len(set(numbers)) > 1]
