"""Which rows form an instance, and which instances are for training."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.table import cells
from pno_lightning.data.table.sheet import Sheet
from pno_lightning.errors import InputError, suggest

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST, DROPPED = range(4)
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VAL),
    **dict.fromkeys(["test", "testing"], TEST),
}
TOTALS = ["total", "totals", "grand total", "sum"]


@dataclass
class Instances:
    """Numbered in the order of their names, so that the order of the rows doesn't matter."""

    sheet: Sheet
    columns: list[str]
    keys: list[cells.Keys]
    codes: np.ndarray  # [rows]
    first_rows: np.ndarray  # [instances]

    @classmethod
    def of(cls, sheet: Sheet, columns: list[str], order_matters: bool) -> "Instances":
        keys = [_instance_keys(sheet, column, order_matters) for column in columns]
        codes = cells.joint_codes(keys)
        return cls(sheet, columns, keys, codes, np.unique(codes, return_index=True)[1])

    def __len__(self) -> int:
        return len(self.first_rows)

    def name(self, instance: int) -> str:
        row = self.first_rows[instance]
        return ", ".join(f"{column} {self.sheet.cell(row, column)}" for column in self.columns)

    def constant(self, column: str, values: np.ndarray) -> np.ndarray:
        """One value for each instance, from those of its rows that have one."""
        filled = np.flatnonzero(~np.isnan(values))
        source = self.first_rows.copy()
        source[self.codes[filled[::-1]]] = filled[::-1]
        for row in filled[values[filled] != values[source[self.codes[filled]]]][:1]:
            other = source[self.codes[row]]
            raise self.sheet.fault(
                row,
                column,
                f"{self.sheet.cell(row, column)!r} differs from {self.sheet.cell(other, column)!r} "
                f"in row {self.sheet.rows[other]}, but must be the same throughout "
                f"{self.name(self.codes[row])}.",
            )
        return values[source]

    def marked_splits(self, column: str) -> np.ndarray:
        keys = cells.keys(self.sheet, column)
        names = keys.names.to_pylist()
        marks = np.array([SPLIT_NAMES.get(name, np.nan) for name in names])[keys.codes]
        for row in np.flatnonzero(np.isnan(marks))[:1]:
            name = names[keys.codes[row]]
            raise self.sheet.fault(row, column, f"{name!r} is no split. {suggest(name, SPLITS)}")
        return self.constant(column, marks).astype(int)

    def fingerprints(self, extremes: np.ndarray) -> list[str]:
        """Tell an instance again by its name and its outcomes, since files may reuse names."""
        names = [keys.names.take(keys.codes[self.first_rows]).to_pylist() for keys in self.keys]
        return [
            hashlib.blake2b("\n".join(name).encode() + outcome.tobytes(), digest_size=8).hexdigest()
            for *name, outcome in zip(*names, extremes.astype("<f4"), strict=True)
        ]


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


def _instance_keys(sheet: Sheet, column: str, order_matters: bool) -> cells.Keys:
    keys = cells.keys(sheet, column)
    faults = {
        "it is empty, but must name the row's instance.": ["", "?", "#n/a"],
        "this looks like a row of totals. Remove it.": TOTALS,
    }
    for cause, names in faults.items():
        found = pc.is_in(keys.names, pa.array(names)).to_numpy(zero_copy_only=False)
        for row in np.flatnonzero(found[keys.codes])[:1]:
            raise sheet.fault(row, column, cause)
    if not cells.holds_dates(keys.names):
        return keys
    moments = cells.dates(sheet, column, None if order_matters else True).values
    for row in np.flatnonzero(np.isnat(moments))[:1]:
        raise sheet.fault(row, column, "it has no date, but must name the row's instance.")
    distinct, codes = np.unique(moments, return_inverse=True)
    return cells.Keys(codes, pa.array(np.datetime_as_string(distinct)))
