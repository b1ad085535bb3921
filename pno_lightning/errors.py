"""Errors that a user can act on. The command line prints these without a traceback."""

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

NOT_APPLICABLE = 3  # the exit status of a NotApplicableError


class PnoError(Exception):
    """The base class of the library's errors, by which to catch them all.

    Example:
        >>> import pno_lightning as pno
        >>> try:
        ...     pno.Oracle(pno.Knapsack(capacity=1), backend="guroby")
        ... except PnoError as error:
        ...     print(error)
        unknown backend 'guroby'. Did you mean 'gurobi'?
    """


class InputError(PnoError, ValueError):
    """An argument or a setting is wrong.

    Example:
        >>> import pno_lightning as pno
        >>> pno.QPTL(gamma=0)
        Traceback (most recent call last):
        pno_lightning.errors.InputError: gamma must be a finite number above 0, not 0.
    """


class NotApplicableError(InputError):
    """A method can't serve this kind of task."""


class DataError(PnoError, OSError):
    """A data set is missing or unreadable.

    Example:
        >>> import pno_lightning as pno
        >>> columns = {"instance": "day", "predict": {"values": "profit"}}
        >>> pno.Table("absent.csv", problem=pno.Knapsack(capacity=1), **columns).setup()
        Traceback (most recent call last):
        pno_lightning.errors.DataError: ...absent.csv...
    """


class CheckpointError(PnoError, ValueError):
    """A checkpoint can't be used.

    Example:
        >>> import pno_lightning as pno
        >>> pno.evaluate("absent.ckpt")
        Traceback (most recent call last):
        pno_lightning.errors.CheckpointError: ...absent.ckpt...
    """


class LicenceError(PnoError, RuntimeError):
    """Gurobi's licence is absent, expired or too small for the model.

    Example:
        >>> import pno_lightning as pno
        >>> problem, values = pno.Knapsack(capacity=1), [[1.0, 2.0]]
        >>> try:
        ...     decisions = pno.Oracle(problem, backend="gurobi").solve(values)
        ... except LicenceError:
        ...     decisions = pno.Oracle(problem, backend="highs").solve(values)
    """


class SampleError(PnoError):
    """A fault in one problem-sample."""

    name = ""  # how the user knows the sample, where that is not by its number

    def __init__(self, sample: int, cause: str, place: str = "the batch") -> None:
        super().__init__(sample, cause, place)
        self.sample, self.cause, self.place = sample, cause, place

    def __repr__(self) -> str:  # `args` keeps the number from before any renumbering
        return f"{type(self).__name__}({str(self)!r})"

    def __str__(self) -> str:
        numbered = f"sample {self.sample} of {self.place} (counting from 0)"
        return f"{self.name or numbered}: {self.cause}"


class InvalidSampleError(SampleError, InputError):
    """A problem-sample holds a value that is not allowed, such as NaN."""


class InfeasibleError(InvalidSampleError):
    """No decision satisfies a sample's constraints.

    Example:
        >>> import pno_lightning as pno
        >>> try:
        ...     pno.Oracle(pno.Knapsack()).solve([[1, 2], [1, 2]], capacity=[1, -1])
        ... except InfeasibleError as error:
        ...     print(error.sample)
        1
    """

    def __init__(
        self,
        sample: int,
        cause: str = (
            "infeasible: no decision meets its constraints. Check its parameters or, if other "
            "samples fail too, the problem's own settings."
        ),
        place: str = "the batch",
    ) -> None:
        super().__init__(sample, cause, place)


class UnboundedError(InvalidSampleError):
    """A problem-sample's objective can be improved without end."""

    def __init__(
        self,
        sample: int,
        cause: str = "unbounded: give its variables finite bounds.",
        place: str = "the batch",
    ) -> None:
        super().__init__(sample, cause, place)


class SolverError(SampleError, RuntimeError):
    """A solve ended without a proven optimum.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack([3, 5, 7], capacity=10), time_limit=5)
        >>> try:
        ...     decisions = oracle.solve([[4, 6, 8]])
        ... except SolverError as error:
        ...     print(f"Sample {error.sample} needs more time.")
    """


@contextmanager
def renumbering(samples: Any, place: str | None = None) -> Iterator[None]:
    """Have an error in a slice of a batch name its sample by `samples`, its place in the whole."""
    try:
        yield
    except SampleError as error:
        if getattr(error, "known_to_all_ranks", False):  # it may be another process's sample
            raise
        error.sample = error.sample if samples is None else int(samples[error.sample])
        error.place = place or error.place
        raise


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, or with all of them."""
    names = {each.casefold(): each for each in known}
    if near := difflib.get_close_matches(name.casefold(), names, n=1):
        return f"Did you mean {names[near[0]]!r}?"
    shown = list(names.values())
    return f"Choose from {', '.join(shown[:30])}{', …' * (len(shown) > 30)}."


def require_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in (choices := list(choices)):
        raise InputError(f"unknown {name} {value!r}. {suggest(str(value), choices)}")


def require_positive(**settings: float | None) -> None:
    """Refuse any setting that is given and is not a finite number above 0."""
    for name, value in settings.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} must be a finite number above 0, not {value}.")


def require_not_negative(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < math.inf:
            raise InputError(f"{name} must be a finite number, 0 or more, not {value}.")
