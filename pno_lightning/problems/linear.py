"""Your own linear or mixed-integer problem, from matrices, a Gurobi model or a file."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pno_lightning.errors import InputError, require_choice
from pno_lightning.problems.base import RESERVED, Array, ItemNames, Parameters, Problem, to_array
from pno_lightning.problems.formulation import Formulation

RELATIONS = {"<=": 1, "<": 1, ">=": -1, ">": -1, "=": 0, "==": 0}


class LinearProblem(Problem):
    """Optimise `values·x[predicted] + known·x + constant`, subject to `matrix·x` against `rhs`.

    `rhs` can be given for each sample, whole, or one number by its constraint's name.

    Args:
        matrix: `[constraints, variables]`, dense or SciPy sparse; or its entries as a mapping
            of `rows`, `columns`, `values` and `shape`.
        rhs: The right-hand sides.
        sense: Whether to maximise or minimise.
        relations: `<=`, `>=` or `=`, for all constraints or for each.
        lower: The variables' lower bounds; None for no bound.
        upper: Their upper bounds.
        integer: Whether they are whole numbers, for all or for each.
        predicted: The variables whose coefficients are predicted, in order; by default all.
        known: A known coefficient for each variable, to which any prediction is added.
        constant: The objective's constant term.
        variable_names: By which a table's items find their variables.
        constraint_names: By which a right-hand side can be given for each sample.
    """

    def __init__(
        self,
        matrix: list[list[float]] | dict[str, list[float]],
        rhs: list[float] | None = None,
        *,
        sense: Literal["max", "min"],
        relations: str | list[str] = "<=",
        lower: float | list[float] | None = 0.0,
        upper: float | list[float] | None = None,
        integer: bool | list[bool] = False,
        predicted: list[int] | None = None,
        known: list[float] | None = None,
        constant: float = 0.0,
        variable_names: list[str] | None = None,
        constraint_names: list[str] | None = None,
    ) -> None:
        require_choice("sense", sense, ["max", "min"])
        self.sense, self.constant, self.matrix = sense, constant, _sparse(matrix)
        self.remember(matrix=_entries(self.matrix))
        rows, count = self.matrix.shape
        self.lower = _each("lower", -np.inf if lower is None else lower, count)
        self.upper = _each("upper", np.inf if upper is None else upper, count)
        self.integer = _each("integer", integer, count).astype(bool)
        self.known = _each("known", 0 if known is None else known, count)
        if not np.isfinite([*self.known, constant]).all():
            raise InputError("known and constant must be finite.")
        for relation in (listed := [relations] if isinstance(relations, str) else relations):
            require_choice("relation", relation, RELATIONS)
        self.directions = _each("relations", [RELATIONS[r] for r in listed], rows)
        self.variable_names = _names("variable_names", variable_names, count)
        names = enumerate(_names("constraint_names", constraint_names, rows))
        self.rows = {name: row for row, name in names if name not in {*RESERVED, "values", "rhs"}}
        for variable in np.flatnonzero(self.lower > self.upper)[:1]:
            raise InputError(f"variable {variable}'s lower bound is above its upper bound.")
        self.predicted = _positions(predicted, count)
        self.has_known_part = bool(self.known.any()) or self.predicted.tolist() != [*range(count)]
        super().__init__(len(self.predicted), rhs=None if rhs is None else _each("rhs", rhs, rows))
        self.optional = tuple(self.rows)
        self.parameter_names += self.optional

    @staticmethod
    def from_gurobi(model: Any, predict: Any = None) -> "LinearProblem":
        """A copy of a `gurobipy` model, whose objective is the known part for all other variables.

        `predict` gives the variables whose coefficients are predicted, by default all: variables,
        an `MVar`, a `tupledict`, or names. `x` stands for all `x[…]`, and `*` for any text.
        """
        from pno_lightning.problems.importers.gurobi import model_arguments

        return LinearProblem(**model_arguments(model, predict))

    def coefficients(self, values: Array) -> Array:
        if not self.has_known_part:
            return values
        if isinstance(values, Tensor):  # in double precision, which the known part may need
            known = torch.tensor(self.known, device=values.device).expand(*values.shape[:-1], -1)
            places = torch.tensor(self.predicted, device=values.device)
            return known.index_add(-1, places, values.double())
        return self.coefficients(torch.tensor(values)).numpy()

    def variable_mask(self, mask: np.ndarray) -> np.ndarray:
        whole = np.ones((len(mask), len(self.known)), bool)
        whole[:, self.predicted] = mask
        return whole

    def item_decisions(self, decisions: Array) -> Array:
        return decisions[..., self.predicted] if self.has_known_part else decisions

    def other_decisions(self, decisions: np.ndarray) -> dict[str, np.ndarray]:
        others = np.setdiff1d(range(len(self.known)), self.predicted)
        names = self.variable_names or list(map(str, range(len(self.known))))
        return {names[variable]: decisions[:, variable] for variable in others}

    def item_names(self, parameter: str) -> ItemNames | None:
        """`x[a,b]` goes by that name, and by the two cells `a` and `b` if no other does."""
        if not self.variable_names:
            return None
        names = [self.variable_names[variable] for variable in self.predicted]
        short = [tuple(n.replace("(", "[").partition("[")[2][:-1].split(",")) for n in names]
        keys = [(name,) for name in names] + (short if len(set(short)) == len(short) else [])
        return {key: place % len(names) for place, key in reversed(list(enumerate(keys)))}

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        rhs, rows = parameters["rhs"], len(self.directions)
        if rhs.shape[1:] != (rows,) and (rhs.ndim, rows) != (1, 1):
            raise InputError(f"rhs has shape {list(rhs.shape)}; expected [B, {rows}].")
        rhs = rhs.reshape(len(rhs), rows) + np.zeros((max(map(len, parameters.values())), 1))
        for name in parameters.keys() - {"rhs"}:
            if parameters[name].size != len(parameters[name]):
                raise InputError(f"{name} is a right-hand side: give one number a sample.")
            rhs[:, self.rows[name]] = parameters[name].ravel()
        return {"rhs": rhs}

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        signs = np.where(self.directions < 0, -1.0, 1.0)
        return Formulation.from_matrix(
            sparse.diags_array(signs) @ self.matrix if (signs < 0).any() else self.matrix,
            signs * parameters["rhs"],
            equal=self.directions == 0,
            lower=self.lower,
            upper=self.upper,
            integer=self.integer,
            integer_vertices=not self.integer.any(),
        )


class ModelFile(LinearProblem):
    """The model in an `.lp` or `.mps` file. A checkpoint holds the model, and needs no file.

    Args:
        path: The file.
        predict: The variables whose coefficients are predicted; by default all. `x` stands for
            all `x[…]`, and `*` for any text. The others keep the file's coefficients.
    """

    def __init__(self, path: str | Path, predict: str | list[str] | None = None) -> None:
        from pno_lightning.problems.importers.gurobi import file_arguments

        arguments = file_arguments(Path(path), predict)
        self.describe_as(LinearProblem, arguments)
        super().__init__(**arguments)


def _sparse(matrix: Any) -> sparse.csr_array:
    try:
        if isinstance(matrix, dict):
            rows, columns, shape = (np.array(matrix[k], int) for k in ("rows", "columns", "shape"))
            matrix = sparse.coo_array((matrix["values"], (rows, columns)), tuple(shape))
        result = sparse.csr_array(matrix, dtype=float, copy=True)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"matrix must be [constraints, variables] numbers: {error}") from None
    if result.ndim != 2 or not result.shape[1] or not np.isfinite(result.data).all():
        raise InputError("matrix must be [constraints, variables], with finite numbers.")
    return result


def _entries(matrix: sparse.csr_array) -> dict[str, Any]:
    entries = matrix.tocoo()
    return {
        "rows": entries.row,
        "columns": entries.col,
        "values": entries.data,
        "shape": entries.shape,
    }


def _each(name: str, given: Any, count: int) -> np.ndarray:
    values = to_array(name, given)
    if values.shape not in ((), (1,), (count,)) or np.isnan(values).any():
        raise InputError(f"{name} must be one value or {count}, none of them NaN.")
    return np.full(count, values)


def _names(what: str, names: list[str] | None, count: int) -> list[str]:
    if names is not None and (len(names) != count or len(set(names)) != count):
        raise InputError(f"{what} must be {count} different names.")
    return list(map(str, [] if names is None else names))


def _positions(predicted: list[int] | None, count: int) -> np.ndarray:
    chosen = np.asarray(range(count) if predicted is None else predicted)
    valid = chosen.ndim == 1 and chosen.dtype.kind in "iu" and np.isin(chosen, range(count)).all()
    if not valid or not 0 < len(chosen) == len(set(chosen.tolist())):
        raise InputError(f"predicted must list different variables from 0 to {count - 1}.")
    return chosen.astype(np.int64)
