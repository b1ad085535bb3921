"""Which of a file's instances a model has met before, even if the file has been edited since.

A name alone would not do, since files reuse names such as 0 to 99 for new instances; nor would the
numbers, which get rounded and corrected. So a record keeps each instance's name, and a sketch of
its outcomes and of one feature. An instance has been met

- if its name is in the record, unless the file's numbers are unrelated to those that the record
  has under the same names; or
- whatever its name, if a sketched column holds exactly the same numbers, and they are too varied
  for that to be chance; or
- if its sketch is far nearer to one in the record than to any other, as many in the file are.
"""

import base64
import hashlib
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy.special import gammaln

from pno_lightning.data.table import cells
from pno_lightning.data.table.dates import dates
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.splits import SPLITS, TRAIN, VAL

UNSEEN = -1
CHANCE = 1e-4  # that a new instance has the numbers of an old one
NEAR = 0.3  # deviations between instances; unrelated ones are typically 0.95 apart
CORRELATED = 0.6
CLOSE = 0.2  # the distance to the nearest sketch, over that to the next
VARIED = 30  # different numbers

Record = dict[str, Any]  # plain values, for a checkpoint


@dataclass
class Sketches:
    """The instances of a file, as records hold them."""

    instances: Instances

    def __post_init__(self) -> None:
        self.names = np.frombuffer(b"".join(map(_digest, self.instances.plain_names())), "<u8")
        self._sketched: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def of(self, columns: list[str]) -> np.ndarray:
        rows = np.zeros(len(self.names), _layout(columns))
        rows["name"] = self.names
        for place, column in enumerate(columns):
            if column not in self._sketched:
                values = cells.try_numbers(self.instances.sheet, column).values
                self._sketched[column] = _sketch(self.instances, values)
            rows["digest"][:, place], rows["figures"][:, place] = self._sketched[column]
        return rows

    def met_in(self, records: list[Record]) -> np.ndarray:
        """Each instance's split when the model was fitted, or `UNSEEN`."""
        splits = np.full(len(self.names), UNSEEN)
        for record in records:
            stored, own, theirs = self._pairs(record)
            for split in (VAL, TRAIN):
                met = own[stored["split"][theirs] == split]
                splits[met[splits[met] != TRAIN]] = split
        return splits

    def recorded(
        self, records: list[Record], columns: list[str], splits: np.ndarray
    ) -> list[Record]:
        """A record of this file's training and validation instances, and of those it has lost."""
        kept, used = [], splits <= VAL
        for record in records:
            stored, own, theirs = self._pairs(record)
            kept.append((record["columns"], np.delete(stored, theirs[used[own]])))
        rows = self.of(columns)
        rows["split"] = splits
        return [
            {"columns": names, "instances": base64.b64encode(part.tobytes()).decode()}
            for names, part in [*kept, (columns, rows[used])]
            if len(part)
        ]

    def _pairs(self, record: Record) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The record's instances, and the places here and there of those that are the same."""
        columns = record["columns"]
        stored = np.frombuffer(base64.b64decode(record["instances"]), _layout(columns))
        rows = self.of(columns)
        pairs = [_equal(rows["name"], stored["name"])]
        own, theirs = pairs[0]
        if len(own) and _unrelated(rows["figures"][own], stored["figures"], theirs):
            pairs = [(own[:0], theirs[:0])]
        for here, there in zip(rows["digest"].T, stored["digest"].T, strict=True):
            telling = there[there != 0]
            if len(np.unique(telling)) > 0.9 * len(telling):  # else new instances repeat them too
                own, theirs = _equal(here, there)
                pairs.append((own[here[own] != 0], theirs[here[own] != 0]))
        own, theirs = map(np.concatenate, zip(*pairs, strict=True))
        if len(np.unique(theirs)) < len(stored):
            near, old = _nearly_equal(rows["figures"], stored["figures"])
            new = ~np.isin(near, own) & ~np.isin(old, theirs)
            own, theirs = np.append(own, near[new]), np.append(theirs, old[new])
        return stored, own, theirs


def met_by_hash(
    instances: Instances, labels: np.ndarray, real: np.ndarray, learned: dict[str, Any]
) -> np.ndarray:
    """The same for checkpoints that hold only a hash of each name with its extreme outcomes."""
    lowest, highest = np.where(real, labels, np.inf), np.where(real, labels, -np.inf)
    extremes = np.stack([lowest.min(axis=1), highest.max(axis=1), real.sum(axis=1)], axis=1)
    splits = np.full(len(instances), UNSEEN)
    for names in itertools.product(*(_hashed_names(instances, c) for c in instances.columns)):
        hashes = [
            _digest("\n".join(name), outcome.tobytes()).hex()
            for *name, outcome in zip(*names, extremes.astype("<f4"), strict=True)
        ]
        for split in (VAL, TRAIN):
            splits[np.isin(hashes, learned[SPLITS[split]]) & (splits != TRAIN)] = split
    if (splits != UNSEEN).sum() < len(learned["train"]) + len(learned["val"]):
        # The outcomes may have been edited. Training then shows in the features' medians.
        order = np.flatnonzero(instances.kept)
        training, validation, _ = np.split(order, np.cumsum([len(learned[s]) for s in SPLITS[:2]]))
        if _has_medians(instances, training, learned["features"]):
            splits[training], splits[validation] = TRAIN, VAL
    return splits


def _has_medians(instances: Instances, chosen: np.ndarray, rules: list[dict[str, Any]]) -> bool:
    """Whether those instances give the rules' medians, which is no chance for a varied feature."""
    rows, varied = np.isin(instances.codes, chosen), False
    for rule in rules:
        if "median" in rule:
            values = cells.try_numbers(instances.sheet, rule["column"]).values[rows]
            if np.isnan(values).all() or np.nanmedian(values) != rule["median"]:
                return False
            varied |= len(np.unique(values)) > VARIED
    return varied


def _hashed_names(instances: Instances, column: str) -> list[list[str]]:
    """What such a hash may have been made from: the text, or the moment in UTC."""
    import pandas as pd

    text = pc.utf8_lower(instances.sheet.text(column).take(instances.first_rows))
    if column not in instances.readings:
        return [text.to_pylist()]
    ours = dates(instances.sheet, column, instances.readings[column]).utc[instances.first_rows]
    lenient = pd.to_datetime(text.to_pandas(), format="mixed", errors="coerce", utc=True)
    moments = ours, lenient.dt.tz_localize(None).to_numpy("datetime64[us]")
    return [text.to_pylist(), *(np.datetime_as_string(each).tolist() for each in moments)]


def _layout(columns: list[str]) -> np.dtype:
    count = len(columns)
    sketch = [("digest", "<u8", (count,)), ("figures", "<f4", (count, 3))]
    return np.dtype([("name", "<u8"), ("split", "u1"), *sketch])


def _digest(name: str, numbers: bytes = b"") -> bytes:
    return hashlib.blake2b(name.encode() + numbers, digest_size=8).digest()


def _sketch(instances: Instances, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A digest of each instance's numbers, or 0 if it tells little; their mean, least and most."""
    import pandas as pd

    with np.errstate(over="ignore"):
        rounded = pd.Series(values.astype(np.float32) + 0.0)
    groups = rounded.groupby(instances.codes)
    digests = np.zeros(len(instances), np.uint64)
    np.add.at(digests, instances.codes, pd.util.hash_array(rounded.fillna(np.inf).to_numpy("<f8")))
    own, all_ = groups.nunique().to_numpy(), rounded.nunique()
    log_choices = gammaln(all_ + 1) - gammaln(own + 1) - gammaln(all_ - own + 1)
    digests[log_choices < np.log(len(instances) / CHANCE)] = 0
    exact = rounded.astype(float).groupby(instances.codes)
    return digests, np.stack([exact.mean(), groups.min(), groups.max()], axis=1)


def _equal(here: np.ndarray, there: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places in `here` of the values that are `there` too, and their places there."""
    order = there.argsort()
    nearest = order[np.searchsorted(there[order], here).clip(max=len(there) - 1)]
    found = np.flatnonzero(there[nearest] == here)
    return found, nearest[found]


def _nearly_equal(here: np.ndarray, there: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `_equal`, for sketches that differ only as rounding makes them."""
    from scipy.spatial import KDTree

    here, there = (
        np.nan_to_num(each.reshape(len(each), -1).astype(float)) for each in (here, there)
    )
    nothing, deviations = np.zeros(0, int), there.std(axis=0)
    if len(there) < 5 or not deviations.all():
        return nothing, nothing
    tree = KDTree(there / deviations)
    # How often the record's own instances are that near to each other is the rate of chance.
    among = tree.query(tree.data[:: len(there) // 1000 + 1], 3)[0]
    if (among[:, 1] <= CLOSE * among[:, 2]).mean() > 0.05:
        return nothing, nothing
    distances, places = tree.query(here / deviations, 2)
    near = np.flatnonzero(distances[:, 0] < CLOSE * distances[:, 1])
    if len(np.unique(places[near, 0])) < max(3, min(len(here), len(there)) / 4):
        return nothing, nothing
    return near, places[near, 0]


def _unrelated(figures: np.ndarray, stored: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether instances of the same name are no more alike than any two. In doubt they aren't."""
    verdicts = []
    for column in range(figures.shape[1]):
        votes = [
            _alike(figures[:, column, at], stored[theirs, column, at], stored[:, column, at])
            for at in range(3)
        ]
        if cast := [vote for vote in votes if vote is not None]:
            verdicts.append(2 * sum(cast) >= len(cast))
    return bool(verdicts) and not any(verdicts)


def _alike(new: np.ndarray, old: np.ndarray, all_old: np.ndarray) -> bool | None:
    """Near each other, or correlated, as after a change of unit. None where it never varies."""
    filled = np.isfinite(new) & np.isfinite(old)
    if not filled.any():
        return None
    new, old = new[filled].astype(float), old[filled].astype(float)
    lower, upper = np.quantile(all_old[np.isfinite(all_old)], [0.25, 0.75])
    if upper == lower:
        return None
    if np.median(np.abs(new - old)) < NEAR * (upper - lower) / 1.35:
        return True
    ranks = [np.searchsorted(np.sort(each), each) for each in (new, old)]
    if len(new) < 5 or not all(map(np.ptp, ranks)):
        return False
    return bool(abs(np.corrcoef(*ranks)[0, 1]) > max(CORRELATED, 1.9 / np.sqrt(len(new) - 1)))
