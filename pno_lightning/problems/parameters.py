"""A problem's named inputs and outputs, and the checking of values that are given for them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from pno_lightning.errors import InputError, InvalidSampleError, suggest

# Values by name: float64, batch first, with one row where all samples share them.
Parameters = dict[str, np.ndarray]
ItemNames = dict[tuple[str, ...], int]  # an item's cells in a table: its flat place


@dataclass(frozen=True, eq=False)
class Parameter:
    """One named input of a problem. It is fixed, known for each sample, or predicted.

    Args:
        shape: That of one sample's value, `()` for one number, or None where the samples decide.
        value: Its fixed value, with a batch dimension of 1. A sample may still give another.
        per_item: Whether a table gives it by row, rather than once for an instance.
        items: The names by which rows find their places. Without them, places go by order.
        optional: Whether the problem can do without it.
        in_constraints: Whether it changes the feasible set, and not only the objective.
        may_omit: Whether a sample may lack some of the items, through a mask.
        lower: The least value that makes sense. A prediction is raised to it.
        upper: The greatest.
        choices: Names that stand for numbers, as a vertex's name does.

    Example:
        >>> import pno_lightning as pno
        >>> parameters = pno.Knapsack([2, 3, 4], capacity=5).parameters
        >>> parameters["values"].size, parameters["values"].is_open, parameters["capacity"].is_open
        (3, True, False)
    """

    shape: tuple[int, ...] | None = None
    value: np.ndarray | None = None
    per_item: bool = False
    items: ItemNames | None = None
    optional: bool = False
    in_constraints: bool = True
    may_omit: bool = False
    lower: float = -math.inf
    upper: float = math.inf
    choices: Mapping[str, int] | None = None

    @property
    def size(self) -> int | None:
        """How many numbers a sample has, where the problem settles that."""
        return None if self.shape is None else math.prod(self.shape)

    @property
    def labels(self) -> list[str] | None:
        """Each item's name, in the order in which values are given."""
        return _labels(self.items)

    @property
    def is_open(self) -> bool:
        """Whether it must still be given or predicted."""
        return self.value is None and not self.optional


@dataclass(frozen=True, eq=False)
class Variable:
    """A named part of a decision.

    Args:
        places: Its entries' positions in a decision, in the variable's own shape.
        items: The names by which a table's rows find its entries.
        names: Each entry's own name in the user's model, in flat order.

    Example:
        >>> import pno_lightning as pno
        >>> names = ["bake[bread]", "bake[cake]", "overtime"]
        >>> bakery = pno.LinearProblem([[2, 3, -1]], [10], sense="max", variable_names=names)
        >>> bakery.variables["bake"].places.tolist()
        [0, 1]
    """

    places: np.ndarray
    items: ItemNames | None = None
    names: list[str] | None = None

    @property
    def labels(self) -> list[str] | None:
        """Each entry's name, in the flat order in which `by_name` gives them."""
        return _labels(self.items)


def _labels(items: ItemNames | None) -> list[str] | None:
    if items is None:
        return None
    shortest = sorted(items, key=lambda cells: (len(",".join(cells)), -len(cells)), reverse=True)
    by_place = {items[cells]: ",".join(cells) for cells in shortest}
    return [by_place[place] for place in sorted(by_place)]


def item_parameter(size: int | None, name: str = "", value: Any = None, **traits: Any) -> Parameter:
    """A parameter with one number for each of `size` items."""
    return Parameter((size,) if size else None, fixed_value(name, value), True, **traits)


def fixed_value(name: str, value: Any) -> np.ndarray | None:
    """A constructor's argument as a batch of one."""
    if value is None:
        return None
    array = to_array(name, value)[None].copy()
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but contains NaN or infinity.")
    return array


def to_array(name: str, value: Any) -> np.ndarray:
    """Any array-like as float64 on the CPU."""
    if isinstance(value, Tensor):
        return value.detach().cpu().double().numpy()
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None


def open_names(declared: Mapping[str, Parameter], given: Iterable[str] = ()) -> list[str]:
    """The parameters that are needed besides the `given` ones."""
    settled = set(given)
    return [name for name, each in declared.items() if each.is_open and name not in settled]


def checked_values(name: str, parameter: Parameter, given: Any) -> np.ndarray:
    """What was given by name for one parameter, as finite numbers with the batch first."""
    if parameter.choices is not None:
        given = _chosen(name, parameter.choices, given)
    array = np.atleast_1d(to_array(name, given))
    if not np.isfinite(array).all():
        finite = np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
        raise InvalidSampleError(int(finite.argmin()), f"NaN or infinity in {name}.")
    return array


def flattened(name: str, shape: tuple[int, ...], values: np.ndarray) -> np.ndarray:
    """`[B, size]`, from values that have the parameter's own shape or are flat already."""
    size = math.prod(shape)
    if values.shape[1:] not in (shape, (size,)) and (values.ndim, size) != (1, 1):
        hint = " For a single sample, add a batch dimension." * (values.shape == shape)
        expected = ", ".join(map(str, ["B", *shape]))
        raise InputError(f"{name} has shape {list(values.shape)}; expected [{expected}].{hint}")
    return values.reshape(len(values), size)


def _chosen(name: str, choices: Mapping[str, int], given: Any) -> Any:
    if isinstance(given, Tensor):
        return given
    entries = np.array(given, dtype=object, ndmin=1)
    for place, entry in np.ndenumerate(entries):
        if isinstance(entry, int | np.integer) and str(entry) in choices:  # a name, such as "7"
            entries[place] = choices[str(entry)]
        elif isinstance(entry, str):
            if entry not in choices:
                cause = f"{entry!r} is no possible {name}. {suggest(entry, choices)}"
                raise InvalidSampleError(place[0], cause)
            entries[place] = choices[entry]
    return entries
