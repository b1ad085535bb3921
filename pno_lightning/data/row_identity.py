"""Recognising the rows that a model was trained on, in arrays that give them no names.

A row is known by its features alone and by its targets alone, so that it is still recognised
when it has moved, or when one of the two was rounded or rescaled. That holds only where chance
can't make two rows alike. Rows of a few discrete values do recur, and are known by the rows
before them too.
"""

import base64
import hashlib

import numpy as np
from torch import Tensor

DISTINCT_SHARE = 0.9
FEWEST_NUMBERS = 3
OPENING = 20  # rows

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


def _decoded(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<u8")
