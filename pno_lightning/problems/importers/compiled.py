"""cvxpy's compiled form, which is column-major and has bounds as rows, in our own form.

cvxpy minimises `½·xᵀPx + q·x + d` subject to `A x + b` lying in cones. Each of P, `[q, d]` and
`[A, b]` is a sparse matrix times the parameters, which are stacked above a final 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError


@dataclass
class Compiled:
    program: Any
    variables: dict[str, np.ndarray]  # each entry's place among the variables, in its own shape
    parameters: dict[str, np.ndarray]  # and among the stacked parameters; -1 if it has no effect

    @classmethod
    def of(cls, model: Any, program: Any, chain: Any) -> "Compiled":
        def places(leaves: list[Any], renamed: Any, starts: Any) -> dict[str, np.ndarray]:
            found = {}
            for leaf in leaves:
                start = starts.get(renamed.get(leaf.id, [leaf.id])[0])
                if start is None:
                    raise InputError(f"{leaf.name()} has no effect in the model. Leave it out.")
                found[leaf.name()] = start + np.arange(leaf.size).reshape(leaf.shape, order="F")
            return found

        return cls(
            program,
            places(model.variables(), chain.compose_var_id_map(), program.var_id_to_col),
            places(model.parameters(), chain.compose_param_id_map(), program.param_id_to_col),
        )

    def curving_parameters(self) -> set[str]:
        """The parameters on which P depends."""
        if self.program.P is None:
            return set()
        used = sparse.coo_array(self.program.P)
        columns = used.col[used.data != 0]
        return {name for name, own in self.parameters.items() if np.isin(own, columns).any()}


@dataclass
class _Terms:
    """Entries of one array of the model: `factor` times stacked parameter `source`, at `place`."""

    place: np.ndarray
    source: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, tensor: Any) -> "_Terms":
        entries = sparse.coo_array(tensor)
        entries.sum_duplicates()
        return cls(entries.row.astype(np.int64), entries.col, entries.data)[entries.data != 0]

    def __getitem__(self, kept: np.ndarray) -> "_Terms":
        return _Terms(self.place[kept], self.source[kept], self.factor[kept])

    def moved(self, place: np.ndarray, times: Any = 1.0) -> "_Terms":
        return _Terms(place, self.source, self.factor * times)

    def fixed(self, one: int, size: int) -> np.ndarray:
        own = self[self.source == one]
        return np.bincount(own.place, own.factor, size).astype(float)


def arguments_of(compiled: Compiled, sense: str) -> dict[str, Any]:
    """The arguments of a `ParametricProblem`."""
    program, sign = compiled.program, -1.0 if sense == "max" else 1.0
    count, one, dims = program.x.size, program.q.shape[1] - 1, program.cone_dims
    height = dims.zero + dims.nonneg + sum(dims.soc)
    costs = _Terms.of(program.q)
    costs = costs.moved(costs.place, sign)
    data = _Terms.of(program.A if height else sparse.coo_array((1, 1)))
    column, row = np.divmod(data.place, max(height, 1))
    is_entry = column < count
    entries, limits = data[is_entry].moved(row[is_entry], -1), data[~is_entry].moved(row[~is_entry])
    linear = (np.arange(height) >= dims.zero) & (np.arange(height) < dims.zero + dims.nonneg)
    bounds, kept = _bounds(entries, column[is_entry], limits, linear, one, count)
    new_row, stays = np.cumsum(kept) - 1, kept[entries.place]
    limits = limits[kept[limits.place]]
    parts = {
        "objective": costs[costs.place < count],
        "constant": (offset := costs[costs.place == count]).moved(0 * offset.place),
        "matrix": entries[stays].moved((new_row[entries.place] * count + column[is_entry])[stays]),
        "rhs": limits.moved(new_row[limits.place]),
        **bounds,
    }
    binary, integer = (np.zeros(count, bool) for _ in range(2))
    binary[np.array(program.x.boolean_idx, int).ravel()] = True
    integer[np.array(program.x.integer_idx, int).ravel()] = True
    lower, upper = (
        np.where(np.isin(range(count), own.place), own.fixed(one, count), none)
        for own, none in zip(bounds.values(), (-np.inf, np.inf), strict=True)
    )
    fixed, rows = parts["matrix"][parts["matrix"].source == one], int(kept.sum())
    curve = _Terms.of(sparse.coo_array((1, 1)) if program.P is None else program.P)
    return {
        "matrix": sparse.csr_array((fixed.factor, np.divmod(fixed.place, count)), (rows, count)),
        "rhs": parts["rhs"].fixed(one, rows),
        "sense": sense,
        "relations": ["="] * dims.zero + ["<="] * (rows - dims.zero),
        "lower": np.where(binary, lower.clip(min=0), lower),
        "upper": np.where(binary, upper.clip(max=1), upper),
        "integer": binary | integer,
        "known": parts["objective"].fixed(one, count),
        "constant": parts["constant"].fixed(one, 1).item(),
        "quadratic": sparse.csr_array(
            (sign * curve.factor, np.divmod(curve.place, count)), (count, count)
        ),
        "cones": list(dims.soc),
        "parameters": {
            name: _parameter(own, parts, one) for name, own in compiled.parameters.items()
        },
        "variables": {name: {"places": own} for name, own in compiled.variables.items()},
    }


def _bounds(
    entries: _Terms, columns: np.ndarray, limits: _Terms, linear: np.ndarray, one: int, count: int
) -> tuple[dict[str, _Terms], np.ndarray]:
    """The tightest fixed limit on each lone variable as its bound, and the rows that remain.

    Limits that depend on a parameter stay rows, since which of two is the tighter may vary.
    """
    height = len(linear)
    alone = linear & (np.bincount(entries.place, minlength=height) == 1)
    alone[entries.place[entries.source != one]] = False
    alone[limits.place[limits.source != one]] = False
    chosen = alone[entries.place]
    factors, variables = entries.factor[chosen], columns[chosen]
    values = limits.fixed(one, height)[entries.place[chosen]] / factors
    bounds = {}
    for part, side in (("lower_bound", -1), ("upper_bound", 1)):
        least = np.full(count, np.inf)
        np.minimum.at(least, variables[side * factors > 0], side * values[side * factors > 0])
        places = np.flatnonzero(np.isfinite(least))
        bounds[part] = _Terms(places, np.full(len(places), one), side * least[places] + 0.0)
    return bounds, ~alone


def _parameter(stacked: np.ndarray, parts: dict[str, _Terms], one: int) -> dict[str, Any]:
    own_place = np.full(one + 1, -1)
    own_place[stacked.ravel()] = np.arange(stacked.size)
    spec: dict[str, Any] = {"shape": stacked.shape}
    for part, terms in parts.items():
        own = terms[own_place[terms.source] >= 0]
        if len(own.place):
            spec[part] = [own.place, own_place[own.source], own.factor]
    return spec
