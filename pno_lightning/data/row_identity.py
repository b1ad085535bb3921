"""Recognising the rows that a model was trained on, in arrays that give them no names.

A row is known by its features alone and by its targets alone, so that it is still recognised
when it has moved, or when one of the two was rounded or rescaled. That holds only where chance
can't make two rows alike. Rows of a few discrete values do recur, and are known by the rows
before them too. Where both parts were edited, rows are known by their place, as long as the
arrays rise and fall from row to row as they did.
"""

import base64
import hashlib

import numpy as np
from torch import Tensor

DISTINCT_SHARE = 0.9
FEWEST_NUMBERS = 3
OPENING = 20  # rows
IN_STEP = 0.98  # the correlation between two traces' steps
TRACE = np.dtype([("split", "u1"), ("figures", "<f2", (2,))])

Prints = dict[str, np.ndarray]  # for each way of knowing a row, a uint64 for each row


def prints_of(values: Tensor) -> np.ndarray:
    # In single precision, so that converting the arrays changes nothing. Adding 0 mends -0.
    rows = np.ascontiguousarray((values.reshape(len(values), -1).float() + 0.0).numpy())
    digests = b"".join(hashlib.blake2b(row.data, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8")


def identify(features: np.ndarray, some_features: Tensor, targets: Tensor) -> Prints:
    """Every way of knowing the rows, from the prints of their features and from their targets."""
    alone = {"features": features, "targets": prints_of(targets)}
    both = features * np.uint64(3) + alone["targets"]
    prints = {"both": both, "place": _with_those_before(both)}
    for name, values in (("features", some_features), ("targets", targets)):
        if values[0].numel() >= FEWEST_NUMBERS and (values.double().frac() != 0).any():
            prints[f"rich {name}"] = alone[name]
        prints[name] = alone[name]
    return prints


def _with_those_before(prints: np.ndarray) -> np.ndarray:
    """A print of each row's place and of all the rows up to it."""
    places = np.arange(1, len(prints) + 1, dtype=np.uint64)
    history = np.cumsum(prints * (2 * places + 1))
    # The first few rows could match by chance, so each is known by the whole opening.
    return history + history[:OPENING][-1]


def recorded(prints: Prints, rows: np.ndarray, before: dict[str, str]) -> dict[str, str]:
    """`before`, and those rows in the ways that tell them from all others, as plain text."""
    record, unknown = dict(before), np.ones(len(rows), bool)
    for name in ("features", "targets", "both", "place"):
        if name in ("features", "targets") and f"rich {name}" not in prints:
            continue
        _, which, counts = np.unique(prints[name], return_inverse=True, return_counts=True)
        is_unique = counts[which] == 1
        if is_unique.mean() >= DISTINCT_SHARE:
            kept = is_unique[rows] & (unknown | (name == "targets"))
            unknown &= ~kept
            merged = np.union1d(_decoded(before.get(name, "")), prints[name][rows[kept]])
            record[name] = base64.b64encode(merged.astype("<u8").tobytes()).decode()
    return record


def among(prints: Prints, record: dict[str, str]) -> np.ndarray:
    """Whether each row is one of those recorded."""
    found = np.zeros(len(prints["place"]), bool)
    for name, text in record.items():
        found |= np.isin(prints[name], _decoded(text))
    return found


def trace_of(feature: Tensor, targets: Tensor) -> np.ndarray:
    """`[rows, 2]`: each row's mean target and one of its features, in deviations."""
    figures = np.stack([targets.double().mean(dim=1).numpy(), feature.double().numpy()], axis=1)
    deviations = figures.std(axis=0)
    return (figures - figures.mean(axis=0)) / np.where(deviations > 0, deviations, 1)


def recorded_trace(trace: np.ndarray, splits: np.ndarray) -> str:
    rows = np.zeros(len(trace), TRACE)
    rows["split"], rows["figures"] = splits, trace
    return base64.b64encode(rows.tobytes()).decode()


def in_step(trace: np.ndarray, records: list[str], split: int) -> np.ndarray:
    """Whether each row stands where a row of that split did, counting from either end."""
    found = np.zeros(len(trace), bool)
    for text in records:
        stored = np.frombuffer(base64.b64decode(text), TRACE)
        count = min(len(trace), len(stored))
        for part in (slice(count), slice(-count, None)) if count >= OPENING else ():
            new, old = (
                np.diff(each[part].astype(float), axis=0).T for each in (trace, stored["figures"])
            )
            alike = [
                bool(np.ptp(ours)) and np.corrcoef(ours, theirs)[0, 1] > IN_STEP
                for ours, theirs in zip(new, old, strict=True)
                if np.ptp(theirs)
            ]
            # A calendar repeats itself, so the targets must vary too.
            if np.ptp(old[0]) and all(alike):
                found[part] |= stored["split"][part] == split
    return found


def _decoded(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<u8")
