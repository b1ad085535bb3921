"""What every optimisation problem has in common."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, InvalidSampleError, require_choice
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.lines import Cuts, Line, envelope_cuts
from pno_lightning.problems.plan import Plan
from pno_lightning.spec import Configurable, vouch_for

# Constraint parameters by name: float64, batch first, with one row where all samples share it.
Parameters = dict[str, np.ndarray]
ItemNames = dict[tuple[str, ...], int]  # an item's cells in a table: its place in a parameter
Array = TypeVar("Array", np.ndarray, Tensor)

# Parameters travel as keywords, beside these arguments of the losses.
RESERVED = {
    *("predicted", "true", "oracle", "solution", "decisions", "pool", "mask", "gamma", "sigma"),
    *("step", "draws", "kappa", "margin", "temperature", "tolerance", "projection", "relaxed"),
    *("central", "hardest", "multiplicative"),
}


class Problem(Configurable):
    """A linear objective over a feasible set that named parameters describe.

    A parameter is fixed in the constructor, or given to the oracle by name for each sample. A
    subclass defines `formulation`, and may add an exact algorithm of its own as `solve`. For
    a constraint's parameter to be predicted, it also defines `correct`.

    Args:
        size: The number of decision variables, or None where the values' width decides.
        fixed: Each parameter, with its value, or None if it must be given later.
    """

    sense: Literal["max", "min"] = "max"
    objective = "values"  # the name of the objective's parameter
    primary: str | None = None  # the oracle's positional argument, if not the objective
    optional: tuple[str, ...] = ()  # parameters that may be left out
    per_item: tuple[str, ...] = ()  # constraint parameters with a number for each item
    may_omit_items = True  # whether a sample may lack some
    corrects_from_prediction = False  # whether equal decisions may be corrected differently
    threadsafe = True  # whether `solve` may run on several threads at once
    lacks: str | None = None  # what a table has yet to supply, through `completed`

    has_known_part = False  # whether `coefficients` adds to the values
    constant = 0.0  # the objective's constant term
    tie_break: np.ndarray | None = None  # small gains, added so that the optimum is unique
    own_correction: Callable[[Plan], np.ndarray] | None = None
    own_penalty: Callable[[Plan, np.ndarray], np.ndarray] | None = None

    def __init__(self, size: int | None = None, **fixed: Any) -> None:
        self.size = size
        self.parameter_names = tuple(name for name in fixed if name != self.objective)
        self.fixed: Parameters = {}
        for name, value in fixed.items():
            if name in RESERVED:
                raise InputError(f"a parameter can't be called {name!r}, which the losses use.")
            if value is not None:
                self.fixed[name] = to_array(name, value)[None].copy()
                if not np.isfinite(self.fixed[name]).all():
                    raise InputError(f"{name} must be finite, but contains NaN or infinity.")
        self.fixed_objective = self.fixed.pop(self.objective, None)

    def use(self, correction: Any, penalty: Any) -> None:
        """Take the user's own correction and penalty, if any. A name stands for a built-in."""
        for name, given in {"correction": correction, "penalty": penalty}.items():
            if not (
                given is None
                or callable(given)
                or (name == "correction" and isinstance(given, str))
            ):
                raise InputError(f"{name} must be a function or a {name.title()}, not {given!r}.")
        vouch_for(correction)
        vouch_for(penalty)
        self.own_correction = correction if callable(correction) else None
        self.own_penalty = penalty

    def width(self, name: str) -> int | None:
        """How many numbers a sample has of that parameter, where several are predicted together."""
        return self.size

    def item_names(self, parameter: str) -> ItemNames | None:
        """How a table's rows find their places in that parameter, if its items have names."""
        return None

    def completed(self, items: list[tuple[str, ...]]) -> Self:
        """The problem over a table's distinct items, where this one `lacks` them."""
        raise NotImplementedError

    def coefficients(self, values: Array) -> Array:
        """The objective over all variables, where `values` is only its predicted part."""
        return values

    def variable_mask(self, mask: np.ndarray) -> np.ndarray:
        """Likewise, from a mask over the values."""
        return mask

    def item_decisions(self, decisions: Array) -> Array:
        """The variables that the values belong to."""
        return decisions

    def other_decisions(self, decisions: np.ndarray) -> dict[str, np.ndarray]:
        """The remaining variables, by name."""
        return {}

    @property
    def sign(self) -> int:
        """Objective coefficients times this are gains: the one place where `sense` is read."""
        return 1 if self.sense == "max" else -1

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        """The feasible set over `size` variables."""
        raise NotImplementedError(f"{type(self).__name__} must define formulation().")

    @property
    def has_formulation(self) -> bool:
        return type(self).formulation is not Problem.formulation

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        """Check the parameters' shapes, and return them in the form that the other methods take."""
        return parameters

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Maximise each row of `gains` exactly. A row of NaN leaves that sample to a solver."""
        raise NotImplementedError

    def solve_relaxed(
        self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters
    ) -> np.ndarray | None:
        """Likewise on the relaxation, or None to leave it to the general way."""
        return None

    def solve_on_device(self, gains: Tensor, mask: Tensor | None) -> Tensor | None:
        """A way to stay on a GPU, for the fixed parameters, or None where there is none."""
        return None

    def regularize_on_device(
        self, gains: Tensor, gamma: float, mask: Tensor | None
    ) -> Tensor | None:
        """Likewise for the regularised optimum, with its gradient."""
        return None

    def guess_duals(
        self, gains: np.ndarray, mask: np.ndarray, gammas: np.ndarray
    ) -> np.ndarray | None:
        """Where the regularised solve starts, given each sample's γ. It affects only the speed."""
        return None

    @property
    def has_kernel(self) -> bool:
        return type(self).solve is not Problem.solve

    def fits(self, decisions: np.ndarray, parameters: Parameters) -> np.ndarray:
        """Whether each decision is feasible. A subclass may know a faster way."""
        if not self.has_formulation:  # there is nothing to check its own algorithm against
            return np.ones(len(decisions), bool)
        return self.formulation(decisions.shape[1], parameters).admits(decisions)

    def correct(self, plan: Plan) -> np.ndarray:
        """Feasible decisions in place of the plan's, all of which are infeasible."""
        raise InputError(f"{type(self).__name__} defines no correction for an infeasible decision.")

    @property
    def has_correction(self) -> bool:
        return self.own_correction is not None or type(self).correct is not Problem.correct

    def penalize(self, plan: Plan, corrected: np.ndarray) -> np.ndarray:
        return np.zeros(len(corrected))

    def face_value(self, plan: Plan) -> np.ndarray:
        """What Branch & Learn takes a plan to be worth, feasible or not."""
        return plan.worth(plan.decisions)

    def cuts(self, line: Line) -> Cuts:
        """For Branch & Learn: every place along the line at which a decision may change."""
        if line.name != self.objective:
            raise InputError(
                f"Branch & Learn can't follow {type(self).__name__}'s {line.name}, for which it "
                "defines no cuts(). Use ScoreFunction or Hedged."
            )
        base = self.coefficients(line.base)
        slope = self.coefficients(line.slope) - self.coefficients(0 * line.slope)
        return envelope_cuts(replace(line, base=base, slope=slope), line.solve)

    def pieces(self, line: Line, samples: slice, corrected: bool) -> np.ndarray:
        """In place of `cuts`, where decisions move between them: rows (sample, start, a, b, c, d).

        From that start on, the corrected or the face value is (a + b·t) / (c + d·t).
        """
        raise NotImplementedError

    @property
    def has_pieces(self) -> bool:
        return type(self).pieces is not Problem.pieces

    def missing(self, given: Iterable[str]) -> list[str]:
        """The constraint parameters that are needed besides these."""
        settled = {*given, *self.fixed, *self.optional}
        return [name for name in self.parameter_names if name not in settled]

    def resolve(self, samples: int, size: int, given: Mapping[str, Any]) -> Parameters:
        """The fixed parameters, overlaid with those given for this batch."""
        parameters = dict(self.fixed)
        for name, value in given.items():
            require_choice(
                f"{type(self).__name__} parameter",
                name,
                [*self.parameter_names, self.objective, "mask"],
            )
            array = np.atleast_1d(to_array(name, value))
            if len(array) not in (1, samples):
                raise InputError(
                    f"{name} has shape {list(array.shape)}, but parameters given by name are "
                    f"batch first: expected {samples} rows, or 1 for all samples."
                )
            if not np.isfinite(array).all():
                finite = np.isfinite(array).all(axis=tuple(range(1, array.ndim)))
                raise InvalidSampleError(int(finite.argmin()), f"NaN or infinity in {name}.")
            parameters[name] = array
        if missing := self.missing(parameters):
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
