"""Which instances are for training, for choosing the epoch and for testing."""

import math

import numpy as np

from pno_lightning.data.table import cells
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.sheet import first
from pno_lightning.errors import InputError, suggest

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST, DROPPED = range(4)
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VAL),
    **dict.fromkeys(["test", "testing"], TEST),
}


def marked(instances: Instances, column: str) -> np.ndarray:
    keys = cells.keys(instances.sheet, column)
    names = keys.names.to_pylist()
    marks = np.array([SPLIT_NAMES.get(name, np.nan) for name in names])[keys.codes]
    if (row := first(np.isnan(marks))) is not None:
        name = names[keys.codes[row]]
        raise instances.sheet.fault(row, column, f"{name!r} is no split. {suggest(name, SPLITS)}")
    return instances.constant(column, marks).astype(int)


def held_out(
    splits: np.ndarray, order: np.ndarray, split: int, share: float, total: int
) -> np.ndarray:
    """`splits` with a share of `total` moved from the end of the training instances in `order`."""
    training = order[splits[order] == TRAIN]
    count = math.ceil(share * total - 1e-9)
    if count >= len(training):
        raise InputError(
            f"{len(training)} training instance(s) are too few to hold out {count} for "
            f"{SPLITS[split]}. Check `instance`, add history, or lower {SPLITS[split]}_share."
        )
    return np.where(
        np.isin(np.arange(len(splits)), training[len(training) - count :]), split, splits
    )


def ranges(instances: Instances, splits: np.ndarray) -> list[str]:
    """A sentence for each split, by which a wrong order in time can be seen."""
    titles, lines = ("Training", "Validation", "Test"), []
    for split, title in enumerate(titles):
        if len(members := instances.in_time[splits[instances.in_time] == split]):
            ends = dict.fromkeys(map(instances.name, members[[0, -1]]))
            lines.append(f"{title}: {len(members):,} instance(s), {' to '.join(ends)}.")
    return lines
