"""Any model whose numbers are affine in named parameters."""

import math
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from scipy import sparse

from pno_lightning.errors import (
    InputError,
    InvalidSampleError,
    require_choice,
    require_not_negative,
)
from pno_lightning.problems.arguments import as_sparse, convex_factor, each, entries_of, places_in
from pno_lightning.problems.base import Correction, Penalty, Plan, Problem, adopt_repair
from pno_lightning.problems.formulation import NO_LIMIT, Formulation, as_limits
from pno_lightning.problems.names import item_names
from pno_lightning.problems.objective import AffineMap, Objective
from pno_lightning.problems.parameters import (
    Parameter,
    Parameters,
    Variable,
    fixed_value,
    flattened,
)

RELATIONS = {"<=": 1, "<": 1, ">=": -1, ">": -1, "=": 0, "==": 0}
CONSTRAINT_PARTS = ("matrix", "rhs", "lower_bound", "upper_bound")

Matrix = list[list[float]] | dict[str, list[float]]
Rule = Literal["nearest", "scale"]


class ParametricProblem(Problem):
    """The general form of a model, into which cvxpy and Gurobi models are copied.

    It optimises `known·x + ½·xᵀ·quadratic·x + constant`, where `matrix·x` is held to `rhs`.
    Parameters add multiples of their own numbers to any of those but `quadratic`, and to the
    bounds. This is what `from_cvxpy` returns and what a checkpoint stores; it is rarely written
    by hand.

    Args:
        matrix: `[constraints, variables]`, dense or SciPy sparse; or its entries as a mapping
            of `rows`, `columns`, `values` and `shape`.
        rhs: The right-hand sides. 1e20 and beyond means no limit, here and in the bounds.
        sense: Whether to maximise or minimise.
        relations: `<=`, `>=` or `=`, for all constraints or for each.
        lower: The variables' lower bounds; None for no bound.
        upper: Their upper bounds.
        integer: Whether they are whole numbers, for all or for each.
        known: A fixed objective coefficient for each variable.
        constant: The objective's constant term.
        quadratic: A matrix, like `matrix`, that is convex when minimising and else concave.
        cones: The sizes of blocks of last rows, whose `s = rhs − matrix·x` needs `s[0] ≥ ‖s[1:]‖`.
        parameters: For each name its `shape`, optionally `items`, `value`, `lower` and `upper`,
            and where it enters: under `objective`, `constant`, `matrix`, `rhs`, `lower_bound` or
            `upper_bound`, three lists of flat places there, its own flat places, and factors.
        variables: For each name its `places` in a decision, and optionally `items` and `names`.
        recourse: The places of the variables that are chosen after the truth is seen.
        correction: For a plan that is infeasible under the truth: the `nearest` feasible plan,
            `scale` to shrink it until it fits, or your own.
        move_price: The penalty for each unit by which the correction moves a variable.
        penalty: Your own penalty.

    Example:
        >>> import pno_lightning as pno
        >>> room = {"room": {"shape": [], "rhs": [[0], [0], [1.0]]}}
        >>> problem = ParametricProblem([[1]], [0], sense="max", known=[1], parameters=room)
        >>> pno.Oracle(problem).solve(room=[3, 5]).tolist()
        [[3.0], [5.0]]
    """

    title = "your model"

    def __init__(
        self,
        matrix: Matrix,
        rhs: list[float] | None = None,
        *,
        sense: Literal["max", "min"],
        relations: str | list[str] = "<=",
        lower: float | list[float] | None = 0.0,
        upper: float | list[float] | None = None,
        integer: bool | list[bool] = False,
        known: list[float] | None = None,
        constant: float = 0.0,
        quadratic: Matrix | None = None,
        cones: list[int] | None = None,
        parameters: dict[str, dict[str, Any]] | None = None,
        variables: dict[str, dict[str, Any]] | None = None,
        recourse: list[int] | None = None,
        correction: Rule | Correction | None = None,
        move_price: float | list[float] = 0.0,
        penalty: Penalty | None = None,
    ) -> None:
        require_choice("sense", sense, ["max", "min"])
        self.sense, self._matrix = sense, as_sparse("matrix", matrix)
        self._remember(matrix=entries_of(self._matrix))
        rows, count = self._matrix.shape
        for relation in (listed := [relations] if isinstance(relations, str) else relations):
            require_choice("relation", relation, RELATIONS)
        self._directions = each("relations", [RELATIONS[r] for r in listed], rows)
        self._integer = each("integer", integer, count).astype(bool)
        self._cones, self._declared = tuple(cones or ()), parameters or {}
        self._bases = {
            "objective": each("known", 0 if known is None else known, count),
            "constant": each("constant", constant, 1),
            "rhs": each("rhs", 0 if rhs is None else rhs, rows),
            "lower_bound": each("lower", -np.inf if lower is None else lower, count),
            "upper_bound": each("upper", np.inf if upper is None else upper, count),
        }
        self._refuse_unsound_numbers()
        self._quadratic = None if quadratic is None else self._curvature(quadratic)
        self._named = variables or {}
        if recourse is not None and len(recourse):
            self.recourse = np.isin(np.arange(count), places_in("recourse", recourse, count))
        if isinstance(correction, str):
            require_choice("correction", correction, get_args(Rule))
        self.correction, self.move_price = correction, each("move_price", move_price, count)
        require_not_negative(move_price=self.move_price.min())
        if self.move_price.any() and (correction is None or penalty):
            raise InputError("move_price goes with a correction, and no other penalty.")
        adopt_repair(self, correction, penalty)
        declared = self._all_parameters()
        priced = [name for name, own in declared.items() if not own.in_constraints]
        priced = [name for name in priced if declared[name].is_open] or priced
        self.objective = "values" if "values" in priced else priced[0] if len(priced) == 1 else ""
        open_ones = [own for own in declared.values() if own.is_open]
        first = declared.get(self.objective) or (open_ones[0] if len(open_ones) == 1 else None)
        self.size = first.size if first else None
        self._declare(declared)

    def _refuse_unsound_numbers(self) -> None:
        bases = self._bases
        if not np.isfinite([*bases["objective"], *bases["constant"]]).all():
            raise InputError("known and constant must be finite.")
        moving = np.zeros(len(self._integer), bool)
        for spec in self._declared.values():
            for part in ("lower_bound", "upper_bound"):
                moving[np.array(spec.get(part, [[]])[0], int)] = True
        lower, upper = bases["lower_bound"], bases["upper_bound"]
        crossed = ((lower > upper) & ~moving) | (lower >= NO_LIMIT) | (upper <= -NO_LIMIT)
        self._refuse_endless_rows(bases["rhs"])
        if crossed.any():
            raise InputError(f"variable {crossed.argmax()}'s lower bound is above its upper bound.")

    def _refuse_endless_rows(self, rhs: np.ndarray) -> None:
        endless = (np.abs(rhs) >= NO_LIMIT) & (self._directions * np.sign(rhs) <= 0)
        if endless.any():
            raise InputError(
                f"constraint {endless.argmax()} (counting from 0) can never hold: its right-hand "
                "side is 1e20 or beyond, which means infinite."
            )

    def _curvature(self, quadratic: Matrix) -> sparse.csr_array | None:
        """Q as the oracles take it: symmetric, and to be subtracted."""
        given = as_sparse("quadratic", quadratic)
        if given.shape != (len(self._integer),) * 2:
            raise InputError(f"quadratic has shape {list(given.shape)}, not variables × variables.")
        self._remember(quadratic=entries_of(given))
        signed = sparse.csr_array((given + given.T) * (-0.5 if self.sense == "max" else 0.5))
        signed.eliminate_zeros()
        convex_factor(signed, "the objective's quadratic term")
        return signed if signed.nnz else None

    def _all_parameters(self) -> dict[str, Parameter]:
        declared = {}
        for name, spec in self._declared.items():
            shape, value = tuple(spec["shape"]), fixed_value(name, spec.get("value"))
            constrains = any(part in spec for part in CONSTRAINT_PARTS)
            declared[name] = Parameter(
                shape,
                None if value is None else flattened(name, shape, value),
                per_item=shape != (),
                items=item_names(spec.get("items"), spec.get("names")),
                in_constraints=constrains,
                may_omit=not constrains and spec.get("may_omit", False),
                lower=spec.get("lower", -math.inf),
                upper=spec.get("upper", math.inf),
            )
        return declared

    def _map(self, part: str, base: np.ndarray, order: np.ndarray | None = None) -> AffineMap:
        """How the parameters fill one part. `order` lists its flat places, where it is sparse."""
        matrices = {}
        for name, spec in self._declared.items():
            if part in spec:
                places, own = (np.array(indices, np.int64) for indices in spec[part][:2])
                places = places if order is None else np.searchsorted(order, places)
                shape = len(base), math.prod(spec["shape"])
                matrices[name] = sparse.csr_array((spec[part][2], (places, own)), shape, float)
        return AffineMap(base, matrices)

    @cached_property
    def objective_function(self) -> Objective:
        linear, constant = (
            self._map(part, self._bases[part]) for part in ("objective", "constant")
        )
        sign = 1 if self.sense == "max" else -1
        if list(linear.matrices) == [self.objective] and self._quadratic is None:
            own = linear.matrices[self.objective]
            is_identity = own.shape[0] == own.shape[1] == own.nnz and (own.diagonal() == 1).all()
            if is_identity and not linear.base.any():
                return Objective(sign, self.objective, constant)
        return Objective(sign, linear, constant, self._quadratic)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        named = self._named or {"decision": {"places": range(len(self._integer))}}
        return {
            name: Variable(
                np.array(spec["places"], np.int64),
                item_names(spec.get("items"), spec.get("names")),
                spec.get("names"),
            )
            for name, spec in named.items()
        }

    def item_decisions(self, decisions: Any) -> Any:
        if isinstance(self.objective_function.coefficients, str):
            return decisions
        if self._priced_variables is None:
            raise InputError("the objective has no one variable for each value. Use by_name().")
        return decisions[..., self._priced_variables]

    @cached_property
    def _priced_variables(self) -> list[int] | None:
        own = getattr(self.objective_function.coefficients, "matrices", {}).get(self.objective)
        if own is None or (np.diff(own.tocsc().indptr) != 1).any():
            return None
        return own.tocsc().indices.tolist()

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        arranged = {}
        for name, values in parameters.items():
            own = self.parameters[name]
            arranged[name] = flat = flattened(name, own.shape or (), values)
            if own.lower == -np.inf and own.upper == np.inf:
                continue
            outside = (flat < own.lower) | (flat > own.upper)
            if outside.any():
                sample, place = np.argwhere(outside)[0]
                raise InvalidSampleError(
                    int(sample),
                    f"{name} has {flat[sample, place]:g}, but the model declares it to lie from "
                    f"{own.lower:g} to {own.upper:g}.",
                )
        return arranged

    @cached_property
    def _template(self) -> tuple[Formulation, dict[str, AffineMap]]:
        """The pattern of all entries, fixed or not, and the maps that fill a formulation."""
        (rows, count), fixed = self._matrix.shape, self._matrix.tocoo()
        flat = fixed.row.astype(np.int64) * count + fixed.col
        moving = [spec["matrix"][0] for spec in self._declared.values() if "matrix" in spec]
        order = np.unique(np.concatenate([flat, *moving]).astype(np.int64))
        entries = np.zeros(len(order))
        np.add.at(entries, np.searchsorted(order, flat), fixed.data)
        signs = np.where(self._directions < 0, -1.0, 1.0)
        maps = {
            "coefficients": _times(signs[order // count], self._map("matrix", entries, order)),
            "rhs": _times(signs, self._map("rhs", self._bases["rhs"])),
            "lower": self._map("lower_bound", self._bases["lower_bound"]),
            "upper": self._map("upper_bound", self._bases["upper_bound"]),
        }
        bases: dict[str, Any] = {name: own.base[None] for name, own in maps.items()}
        helpers = np.ones(count, bool)
        for variable in self.variables.values():
            helpers[variable.places] = False
        template = Formulation(
            row_start=np.searchsorted(order // count, np.arange(rows + 1)),
            columns=order % count,
            equal=self._directions == 0,
            integer=self._integer,
            integer_vertices=np.array([not self._integer.any()]),
            quadratic=self._quadratic,
            cones=self._cones,
            helpers=helpers if helpers.any() else None,
            **bases,
        )
        return template, {name: own for name, own in maps.items() if own.matrices}

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        return self._filled(parameters)

    def _filled(self, parameters: Parameters, more_rhs: np.ndarray | None = None) -> Formulation:
        template, maps = self._template
        arrays = {name: own(parameters) for name, own in maps.items()}
        if more_rhs is not None:
            arrays["rhs"] = arrays.get("rhs", template.rhs) + more_rhs
        filled = {name: _shared_if_equal(values) for name, values in arrays.items()}
        return template.with_arrays(**filled) if filled else template

    def penalize(self, plan: Plan, corrected: np.ndarray) -> np.ndarray:
        moved = np.abs(corrected - plan.decisions) * self.move_price
        return (moved if self.recourse is None else moved[:, ~self.recourse]).sum(axis=1)


def _shared_if_equal(values: np.ndarray) -> np.ndarray:
    """One row where all samples agree, which back ends solve faster, and 1e20 as no limit."""
    values = values[:1] if (values == values[:1]).all() and len(values) else values
    return as_limits(values)


def _times(factors: np.ndarray, own: AffineMap) -> AffineMap:
    scaling = sparse.diags_array(factors, format="csr")
    return AffineMap(factors * own.base, {k: scaling @ v for k, v in own.matrices.items()})
