"""One predicted parameter moving along a line, and where that changes the decision."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RESOLUTION = 1e-9  # a stretch of t narrower than this, relative to 1 + |t|, is rounding

Cuts = tuple[np.ndarray, np.ndarray]  # samples, and for each a t where its decision may change


@dataclass(frozen=True)
class Line:
    """The parameter `name` as `base + t · slope`, `[B, width]`, for t from `-reach` to `reach`."""

    name: str
    base: np.ndarray
    slope: np.ndarray
    reach: float
    true: dict[str, np.ndarray]  # every parameter, with B rows
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray]  # the decisions of samples, each at its t

    def at(self, samples: np.ndarray, t: np.ndarray) -> np.ndarray:
        return self.base[samples] + t[:, None] * self.slope[samples]


class Pieces(NamedTuple):
    """Each sample's value along the line: `(a + b·t) / (c + d·t)` from `start` to the next start.

    Sorted by sample and start. Every sample's first piece starts at `-reach`.
    """

    sample: np.ndarray
    start: np.ndarray
    ratio: np.ndarray  # [pieces, 4]: a, b, c, d

    def ends(self, reach: float) -> np.ndarray:
        return np.where(np.diff(self.sample, append=-1) == 0, np.roll(self.start, -1), reach)


def envelope_cuts(line: Line, solve: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Cuts:
    """Where the optimum changes as a linear objective moves along the line (Eisner and Severance).

    Two optima's values cross at some t. Either a third decision is better there, and both sides
    are searched in turn, or that t is a breakpoint.
    """
    samples = np.arange(len(line.base))
    low, high = (np.full(len(samples), end) for end in (-line.reach, line.reach))
    left, right = solve(samples, low), solve(samples, high)
    cuts = [(samples[:0], low[:0])]
    while True:
        change = right - left
        with np.errstate(divide="ignore", invalid="ignore"):
            t = -(line.base[samples] * change).sum(axis=1) / (line.slope[samples] * change).sum(
                axis=1
            )
            margin = RESOLUTION * (1 + np.abs(t))
            # Lines that cross at an end of their stretch have been cut there already.
            apart = (t > low + margin) & (t < high - margin)
        samples, low, high, left, right, t = (
            a[apart] for a in (samples, low, high, left, right, t)
        )
        if not len(samples):
            return joined(cuts)
        cuts.append((samples, t))
        middle = solve(samples, t)
        samples = np.concatenate([samples, samples])
        low, high = np.concatenate([low, t]), np.concatenate([t, high])
        left, right = np.concatenate([left, middle]), np.concatenate([middle, right])


def joined(cuts: list[Cuts]) -> Cuts:
    samples, places = zip(*cuts, strict=True)
    return np.concatenate(samples), np.concatenate(places)
