"""A loss that slopes between its kinks, as when a linear program's right-hand sides move."""

from collections.abc import Callable

import numpy as np

from pno_lightning.oracles.parametric.lines import Pieces

GRID = np.array([-1, -1 / 4, -1 / 32, 0, 1 / 32, 1 / 4, 1])  # shares of the reach, tried first
ROUNDS = 16

WithSlope = Callable[[np.ndarray, np.ndarray], np.ndarray]  # for samples at t: `[2, samples]`


def chord_pieces(loss: WithSlope, count: int, reach: float, tolerance: float) -> Pieces:
    """Each sample's loss as chords, split until the tangents at both ends agree with them.

    A stretch is split where those tangents cross. If it has a single kink, that is the kink.
    """
    if not count:  # a process may have no samples
        return Pieces(np.zeros(0, int), np.zeros(0), np.zeros((0, 4)))
    sample, t = np.arange(count).repeat(len(GRID)), np.tile(reach * GRID, count)
    known = np.vstack([t, loss(sample, t)]).reshape(3, count, -1)
    sample = np.arange(count).repeat(len(GRID) - 1)
    left, right, found = known[..., :-1].reshape(3, -1), known[..., 1:].reshape(3, -1), []
    suspected = np.zeros(len(sample), bool)
    for turn in range(ROUNDS + 1):
        width = right[0] - left[0]
        chord = (right[1] - left[1]) / width
        agree = np.abs([left[2] - chord, right[2] - chord]) * width <= tolerance
        # At a kink either side's slope may come back, so one tangent will do if it agrees twice.
        done = agree.all(axis=0) | (agree.any(axis=0) & suspected) | (turn == ROUNDS)
        suspected = np.tile(agree.any(axis=0)[~done], 2)
        found.append(np.vstack([sample, left[0], left[1] - chord * left[0], chord])[:, done])
        if done.all():
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            share = (chord - right[2]) / (left[2] - right[2])
        t = (
            left[0] + width * np.where((share > 0) & (share < 1) & ~agree.any(axis=0), share, 0.5)
        )[~done]
        middle, sample = np.vstack([t, loss(sample[~done], t)]), np.tile(sample[~done], 2)
        left, right = np.hstack([left[:, ~done], middle]), np.hstack([middle, right[:, ~done]])
    table = np.hstack(found)
    owner, start, level, slope = table[:, np.lexsort(table[1::-1])]
    ratio = np.column_stack([level, slope, np.ones_like(start), np.zeros_like(start)])
    return Pieces(owner.astype(int), start, ratio)
