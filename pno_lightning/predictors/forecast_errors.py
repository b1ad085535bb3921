"""A forecast's out-of-sample errors: how they are measured, lessened, and cut down to a few."""

import numpy as np

FOLDS = 5
RUN = 7  # samples in a row at least, since neighbours in time give each other away
ALLOWANCE = 0.02  # of the least squared error, which a more even blend may add
HALF_LIFE = 0.25  # of the history


def folds(samples: np.ndarray) -> list[np.ndarray]:
    """Short runs of the samples, dealt out in turn, so that no fold takes a whole season away."""
    run = max(min(RUN, len(samples) // FOLDS), len(samples) // 100)
    fold = np.arange(len(samples)) // run % FOLDS
    return [samples[fold == each] for each in range(FOLDS)]


def recency(order: np.ndarray) -> np.ndarray:
    """Each sample's weight, from the samples in the order of time."""
    ages = len(order) - 1 - order.argsort()
    return 0.5 ** (ages / (HALF_LIFE * len(order)))


def representative(
    errors: np.ndarray, weights: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """At most `count` equally likely rows that stand for all the weighted `[N, n]` errors.

    A random few would miss the quantiles that a plan depends on. So the drawn rows only say which
    items err together, and each column takes evenly spaced quantiles of all its errors.
    """
    if len(errors) <= count and (weights == weights[0]).all():
        return errors
    count = min(count, len(errors))
    levels = (np.arange(count) + 0.5) / count * weights.sum()
    shuffled = generator.permutation(len(errors))
    drawn = errors[shuffled[weights[shuffled].cumsum().searchsorted(levels)]]
    for own, every in zip(drawn.T, errors.T, strict=True):
        rising = every.argsort(kind="stable")
        quantiles = every[rising[weights[rising].cumsum().searchsorted(levels)]]
        own[own.argsort(kind="stable")] = quantiles
    return drawn


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of each row's mean. It is larger where stretches differ, as when one month was lucky."""
    count = values.shape[1]
    error = values.std(axis=1) / count**0.5
    if count < FOLDS:
        return error
    means = [stretch.mean(axis=1) for stretch in np.array_split(values, FOLDS, axis=1)]
    return np.maximum(error, np.std(means, axis=0, ddof=1) / FOLDS**0.5)


def blend_share(errors: np.ndarray, other_errors: np.ndarray) -> float:
    """The other forecast's share in an average of two: the nearest to a half that errs little.

    Equal shares hold up better on later data than those that were best on the past.
    """
    difference = errors - other_errors
    if not (size := np.square(difference).sum()):
        return 0.0
    best = np.clip((errors * difference).sum() / size, 0, 1)
    least = np.square(errors - best * difference).sum()
    shares = np.linspace(0.5, best, 51)
    # The squared error is a parabola in the share.
    totals = np.square(errors).sum() - 2 * shares * (errors * difference).sum() + shares**2 * size
    return float(shares[np.append(totals[:-1] <= (1 + ALLOWANCE) * least, True).argmax()])


def evidence(values: list[np.ndarray], real: np.ndarray) -> np.ndarray:
    """`[B, n, terms]`: 1, then each of the `[B, n]` values, and their means over the real items."""
    items = np.stack([np.where(real, each, 0) for each in values], axis=2)
    means = items.sum(axis=1, keepdims=True) / real.sum(axis=1).clip(min=1)[:, None, None]
    return np.dstack([np.ones(real.shape), items, np.broadcast_to(means, items.shape)])


def explaining(terms: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The least-squares coefficients of `[N, terms]`, whose first is 1, for `[N]` errors."""
    mean, deviation = terms.mean(axis=0), terms.std(axis=0)
    deviation[deviation <= 1e-9 * np.abs(mean)] = np.inf  # constant, but for rounding
    slopes = np.linalg.lstsq((terms - mean) / deviation, errors, rcond=1e-9)[0] / deviation
    slopes[0] = errors.mean() - mean @ slopes
    return slopes
