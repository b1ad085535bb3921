"""What every optimisation problem has in common."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, InvalidSampleError, require_choice
from pno_lightning.problems.formulation import Formulation
from pno_lightning.spec import Configurable

# Constraint parameters by name: float64, batch first, with one row where all samples share it.
Parameters = dict[str, np.ndarray]


class Problem(Configurable):
    """A linear objective over a feasible set that named parameters describe.

    A parameter is fixed in the constructor, or given to the oracle by name for each sample. A
    subclass defines `formulation`, and may add an exact algorithm of its own as `solve`.

    Args:
        size: The number of decision variables, or None where the values' width decides.
        fixed: Each constraint parameter, with its value, or None if it must be given later.
    """

    sense: ClassVar[Literal["max", "min"]] = "max"
    objective: ClassVar[str] = "values"  # the name of the objective's parameter

    def __init__(self, size: int | None = None, **fixed: Any) -> None:
        self.size = size
        self.parameter_names = tuple(fixed)
        self.fixed: Parameters = {}
        for name, value in fixed.items():
            if value is not None:
                self.fixed[name] = to_array(name, value)[None].copy()
                if not np.isfinite(self.fixed[name]).all():
                    raise InputError(f"{name} must be finite, but contains NaN or infinity.")

    @property
    def sign(self) -> int:
        """Objective coefficients times this are gains: the one place where `sense` is read."""
        return 1 if self.sense == "max" else -1

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        """The feasible set over `size` variables."""
        raise NotImplementedError(f"{type(self).__name__} must define formulation().")

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        """Check the parameters' shapes, and return them in the form that the other methods take."""
        return parameters

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Maximise each row of `gains` exactly. A row of NaN leaves that sample to a solver."""
        raise NotImplementedError

    def solve_on_device(self, gains: Tensor, mask: Tensor | None) -> Tensor | None:
        """A shortcut in torch for the fixed parameters, or None where there is none."""
        return None

    @property
    def has_kernel(self) -> bool:
        return type(self).solve is not Problem.solve

    def resolve(self, samples: int, size: int, given: Mapping[str, Any]) -> Parameters:
        """The fixed parameters, overlaid with those given for this batch."""
        parameters = dict(self.fixed)
        for name, value in given.items():
            require_choice(
                f"{type(self).__name__} parameter", name, [*self.parameter_names, "mask"]
            )
            array = np.atleast_1d(to_array(name, value))
            if len(array) not in (1, samples):
                raise InputError(
                    f"{name} has shape {list(array.shape)}, but parameters given by name are "
                    f"batch first: expected {samples} rows, or 1 for all samples."
                )
            finite = np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
            if not finite.all():
                raise InvalidSampleError(int(finite.argmin()), f"NaN or infinity in {name}.")
            parameters[name] = array
        if missing := [name for name in self.parameter_names if name not in parameters]:
            raise InputError(
                f"{type(self).__name__} needs {' and '.join(missing)}: "
                "give it to the constructor, or by name for each sample."
            )
        return self.arrange(size, parameters)


def to_array(name: str, value: Any) -> np.ndarray:
    """Any array-like as float64 on the CPU."""
    if isinstance(value, Tensor):
        return value.detach().cpu().to(torch.float64).numpy()
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
