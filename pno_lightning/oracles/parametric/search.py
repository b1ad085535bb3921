"""The exact search along a line, for a loss that is summed over problem-samples."""

from collections.abc import Iterator

import numpy as np

from pno_lightning.oracles.parametric.lines import (
    RESOLUTION,
    AlongLine,
    Breakpoints,
    Line,
    Pieces,
    stretches,
)

INSIDE = 1e-6  # how far to stay off the end of a sloping stretch, relative to 1 + |t|


def constant_pieces(line: Line, breakpoints: Breakpoints, value: AlongLine) -> Pieces:
    """Where one decision holds between breakpoints, its `value` in the middle holds there too."""
    sample, start, end = stretches(line, breakpoints)
    # In a sliver, rounding decides; the piece before it stands in.
    kept = (end - start > 100 * RESOLUTION * (1 + np.abs(start))) | (start == -line.reach)
    pieces = Pieces(sample[kept], start[kept], np.zeros((kept.sum(), 4)))
    pieces.ratio[:, 0] = value(pieces.sample, (pieces.start + pieces.ends(line.reach)) / 2)
    pieces.ratio[:, 2] = 1
    return pieces


def best_places(
    pieces: Pieces, reach: float, tolerance: np.ndarray
) -> Iterator[tuple[float, float]]:
    """Places t with the sum of the pieces there, least first.

    A curved piece is followed by chords that stay within its sample's `tolerance`.
    """
    start, end, level, slope = _chords(pieces, reach, tolerance)
    places = np.concatenate([start, end])
    order = places.argsort()
    places = places[order]
    # In extended precision, since far pieces add and remove large numbers.
    levels = np.concatenate([level, -level])[order].cumsum(dtype=np.longdouble)
    slopes = np.concatenate([slope, -slope])[order].cumsum(dtype=np.longdouble)
    wide = np.flatnonzero(np.diff(places) > 8 * RESOLUTION * (1 + np.abs(places[1:])))
    low, high, levels, slopes = places[wide], places[wide + 1], levels[wide], slopes[wide]
    levels, slopes = levels.astype(float), slopes.astype(float)
    noise = 1e-12 * np.abs(level).mean() * len(tolerance)
    flat = np.abs(slopes) * (high - low) <= noise
    # Neighbouring stretches of one height are one plateau.
    first = np.append(True, ~(flat[1:] & flat[:-1] & (np.abs(np.diff(levels)) <= noise)))
    low, high = low[first], high[np.roll(first, -1)]
    levels, slopes, flat = levels[first], slopes[first], flat[first]
    # An end of the range is no breakpoint: go only a little way towards it.
    near_low = np.where(
        low > -reach, low, np.maximum(low, np.minimum(high, 0) - 2 * (1 + np.abs(high)))
    )
    near_high = np.where(
        high < reach, high, np.minimum(high, np.maximum(low, 0) + 2 * (1 + np.abs(low)))
    )
    edge = np.where(slopes > 0, low, high)
    inward = np.minimum(INSIDE * (1 + np.abs(edge)), (high - low) / 2)
    t = np.where(flat, (near_low + near_high) / 2, edge + np.sign(slopes) * inward)
    totals = levels + slopes * t
    for _ in range(len(t)):
        tied = np.flatnonzero(totals <= totals.min() + noise)
        best = tied[np.abs(t[tied]).argmin()]
        yield float(t[best]), float(totals[best])
        totals[best] = np.inf


def _chords(pieces: Pieces, reach: float, tolerance: np.ndarray) -> list[np.ndarray]:
    """Starts, ends, and the level and slope of a line on each."""
    start, end, (a, b, c, d) = pieces.start, pieces.ends(reach), pieces.ratio.T
    curved = np.flatnonzero(d)
    straight = d == 0
    lines = [start[straight], end[straight], a[straight] / c[straight], b[straight] / c[straight]]
    if not len(curved):
        return lines
    # (a + bt) / (c + dt) is b/d + k/u with u = c + dt > 0. A chord from u₀ to u₁ is off by at
    # most |k|·(u₀^-½ − u₁^-½)², so even steps in u^-½ are the fewest that do.
    start, end, a, b, c, d = (array[curved] for array in (start, end, a, b, c, d))
    k = a - b * c / d
    margin = np.minimum(RESOLUTION * (1 + np.abs([start, end])), (end - start) / 4)
    w_start, w_end = np.maximum(c + d * [start + margin[0], end - margin[1]], 1e-100) ** -0.5
    k[np.abs(k) <= 1e-12 * np.abs(a)] = 0
    needed = np.abs(w_end - w_start) * np.sqrt(np.abs(k) / tolerance[pieces.sample[curved]])
    counts = np.clip(np.ceil(needed), 1, 10_000).astype(int)
    piece = np.arange(len(counts)).repeat(counts)
    number = np.arange(len(piece)) - (counts.cumsum() - counts)[piece]
    stride = ((w_end - w_start) / counts)[piece]
    w0 = w_start[piece] + number * stride
    w1 = w0 + stride
    k, c, d = k[piece], c[piece], d[piece]
    t0 = np.where(number == 0, start[piece], (w0**-2 - c) / d)
    t1 = np.where(number == counts[piece] - 1, end[piece], np.roll(t0, -1))
    slope = -k * d * (w0 * w1) ** 2
    level = b[piece] / d + k * w0**2 - slope * (w0**-2 - c) / d
    return [np.concatenate(pair) for pair in zip(lines, (t0, t1, level, slope), strict=True)]
