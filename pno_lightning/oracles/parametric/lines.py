"""One predicted parameter moving along a line, and a loss along that line."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RESOLUTION = 1e-9  # a stretch of t narrower than this, relative to 1 + |t|, is rounding

AlongLine = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a result for samples, each at its t


@dataclass(frozen=True)
class Line:
    """The parameter `name` as `base + t · slope`, `[B, width]`, for t from `-reach` to `reach`."""

    name: str
    base: np.ndarray
    slope: np.ndarray
    reach: float
    true: dict[str, np.ndarray]  # every parameter, with B rows
    predicted: dict[str, np.ndarray]  # the predicted ones at t = 0, within their ranges
    solve: AlongLine  # the optimal decisions

    def at(self, samples: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self.base[samples] + t[:, None] * self.slope[samples]


class Breakpoints(NamedTuple):
    """Places t, in any order, at each of which the decision of one sample may change."""

    sample: np.ndarray
    place: np.ndarray

    @classmethod
    def joined(cls, parts: list["Breakpoints"]) -> "Breakpoints":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Pieces(NamedTuple):
    """Each sample's value along the line: `(a + b·t) / (c + d·t)` from `start` to the next start.

    Sorted by sample and start. Every sample's first piece starts at `-reach`.
    """

    sample: np.ndarray
    start: np.ndarray
    ratio: np.ndarray  # [pieces, 4]: a, b, c, d

    def ends(self, reach: float) -> np.ndarray:
        return _ends(self.sample, self.start, reach)


def stretches(line: Line, breakpoints: Breakpoints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sample, start and end of each stretch between breakpoints, in the order of `Pieces`."""
    everyone = np.arange(len(line.base))
    sample = np.concatenate([everyone, breakpoints.sample])
    start = np.concatenate([np.full(len(everyone), -line.reach), breakpoints.place])
    order = np.lexsort([start, sample])
    sample, start = sample[order], start[order]
    return sample, start, _ends(sample, start, line.reach)


def _ends(sample: np.ndarray, start: np.ndarray, reach: float) -> np.ndarray:
    return np.where(np.diff(sample, append=-1) == 0, np.roll(start, -1), reach)
