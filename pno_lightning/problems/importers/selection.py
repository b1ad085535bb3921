"""From the user's `predict` and `recourse` to the places in a model that they mean."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError, suggest
from pno_lightning.problems import names
from pno_lightning.problems.importers.listed import ListedModel, as_cone
from pno_lightning.problems.names import Cells, Family, KeyOrder

BOUNDS = {".lb": "lower_bound", ".ub": "upper_bound"}


def with_parameters(
    model: ListedModel, predict: Any, recourse: Any, add: bool = False
) -> dict[str, Any]:
    """A `LinearProblem`'s arguments. Unless `add`, a parameter replaces the model's numbers."""
    key_order = None if not model.is_from_file else _key_order(model, predict)
    selection = _Selection(model, add, key_order)
    shared = dict(predict) if _names_parameters(predict) else {}
    chosen: list[int] = []
    if predict is None:
        chosen = selection.everything()
    elif not shared:
        parts = list(predict) if isinstance(predict, list | tuple) else [predict]
        shared = {part: part for part in parts if selection.is_only_constraints(part)}
        chosen = selection.variables([p for p in parts if not (isinstance(p, str) and p in shared)])
    waiting = [] if recourse is None else selection.variables(recourse) + model.hidden
    parameters = {name: selection.parameter(name, places) for name, places in shared.items()}
    costs, lower, upper = (selection.bases[p] for p in ("objective", *BOUNDS.values()))
    values = costs[chosen] * (not add) if predict is None else None
    costs[chosen] *= add
    matrix, rhs, sizes = selection.matrix.tocsr(), selection.bases["rhs"], []
    # A binary variable stays one, whatever its bound is set to.
    moved = [
        spec[part][0] for spec in parameters.values() for part in BOUNDS.values() if part in spec
    ]
    binary = np.intersect1d(model.binary, np.concatenate([[], *moved])).astype(int)
    unit = sparse.eye_array(len(costs), format="csr")[binary]
    matrix, rhs = (
        sparse.vstack([matrix, unit, -unit], "csr"),
        np.r_[rhs, binary * 0 + 1, binary * 0],
    )
    for row in model.curved:
        cone = as_cone(row, lower)
        if cone.by_limit is not None:  # its limit can be given for each sample, by its name
            enters = [len(rhs) + np.arange(2), [0, 0], cone.by_limit[:2]]
            value = {} if row.name in shared else {"value": row.rhs}
            parameters[row.name] = {"shape": [], "rhs": enters} | value
            cone = cone._replace(rhs=cone.rhs - cone.by_limit * row.rhs)
        matrix, rhs = sparse.vstack([matrix, cone.matrix], "csr"), np.append(rhs, cone.rhs)
        sizes.append(len(cone.rhs))
    added = range(len(model.rhs), len(rhs))
    variables = names.described_variables(model.names, selection.stems, key_order)
    return {
        "matrix": matrix,
        "rhs": rhs,
        "sense": model.sense,
        "relations": [*model.relations, *["<="] * len(added)],
        "lower": lower,
        "upper": upper,
        "integer": model.integer,
        "predicted": chosen,
        "values": values,
        "known": costs,
        "constant": model.constant,
        "quadratic": model.quadratic,
        "cones": sizes,
        "parameters": parameters,
        "variables": {
            name: own
            for name, own in variables.items()
            if not np.isin(own["places"], model.hidden).all()
        },
        "recourse": sorted(set(waiting)) or None,
        "variable_names": model.names,
        "constraint_names": [*model.row_names, *(f"#{row}" for row in added)],
        "key_order": key_order,
    }


def _key_order(model: ListedModel, predict: Any) -> list[str]:
    """Text keys as the predicted variables list them, then as the others and the rows do."""
    columns = names.all_families(model.names)
    named = [predict] if isinstance(predict, str) else predict if isinstance(predict, list) else []
    first = [columns[name] for name in named if name in columns]
    return names.text_keys(
        [*first, *columns.values(), *names.all_families(model.row_names).values()]
    )


def _names_parameters(predict: Any) -> bool:
    """Whether this maps parameters to places, where a `tupledict` maps keys to variables."""

    def is_place(value: Any) -> bool:
        if isinstance(value, Mapping):
            return not any(hasattr(factor, "sameAs") for factor in value.values())
        return isinstance(value, str)

    return isinstance(predict, Mapping) and bool(predict) and all(map(is_place, predict.values()))


class _Selection:
    def __init__(self, model: ListedModel, add: bool, key_order: KeyOrder) -> None:
        self.key_order = key_order
        self.model, self.matrix, self.add = model, model.matrix.tolil(), add
        self.bases = {
            "objective": model.costs.astype(float),
            "rhs": model.rhs.astype(float),
            "lower_bound": model.lower.astype(float),
            "upper_bound": model.upper.astype(float),
        }
        self.stems: list[str] = []  # the families of variables that the user has named
        self._columns, self._rows = (
            _lookup(own, key_order) for own in (model.names, model.row_names)
        )

    def everything(self) -> list[int]:
        """All of the user's variables, with each family's members in its own order."""
        order = np.arange(len(self.model.names))
        for family in names.families(self.model.names, (), self.key_order).values():
            order[sorted(family.places)] = family.places
        return [place for place in order.tolist() if place not in self.model.hidden]

    def is_only_constraints(self, name: Any) -> bool:
        if not isinstance(name, str) or name in self._columns:
            return False
        return name in self._rows or any(name == row.name for row in self.model.curved)

    def variables(self, given: Any) -> list[int]:
        return list(self._variables(given))

    def _variables(self, given: Any) -> Iterator[int]:
        handles = self.model.handles
        if isinstance(given, str):
            yield from self._family(given).places
        elif hasattr(given, "sameAs"):
            if not 0 <= given.index < len(handles) or not given.sameAs(handles[given.index]):
                raise InputError("predict or recourse has a variable of another model.")
            yield given.index
        else:
            listed = given.reshape(-1).tolist() if hasattr(given, "reshape") else given
            if not hasattr(listed, "__iter__"):
                raise InputError(f"expected variables or their names, not {given!r}.")
            for part in listed.values() if isinstance(listed, Mapping) else listed:
                yield from self._variables(part)

    def _family(self, name: str) -> Family:
        if name in self._columns:
            self.stems.append(name)
            return self._columns[name]
        pattern = re.compile(re.escape(name).replace(r"\*", ".*") + r"([\[(].*)?")
        found = [place for place, own in enumerate(self.model.names) if pattern.fullmatch(own)]
        if not found:
            known = [*names.families(self.model.names), *names.families(self.model.row_names)]
            raise InputError(f"no variable is called {name!r}. {suggest(name, known)}")
        family = Family(found, [(self.model.names[place],) for place in found])
        return family.ordered(self.key_order)

    def parameter(self, name: str, places: str | Mapping[Any, Any]) -> dict[str, Any]:
        """One parameter, whose items are those of the families where it enters."""
        factors = {places: 1.0} if isinstance(places, str) else places
        if curved := [row.name for row in self.model.curved if row.name in factors]:
            if dict(factors) != {name: 1}:
                raise InputError(
                    f"the limit of {curved[0]!r} can only be a parameter of that name."
                )
            return {}
        found = {target: self._target(target) for target in factors}
        counts = {len(cells) for _, family in found.values() for cells in family.cells}
        if len(counts) > 1 and len(found) > 1:
            raise InputError(
                f"{name} is shared by {' and '.join(map(str, found))}, whose indices differ in "
                "number, so their items can't be matched."
            )
        cells = list(dict.fromkeys(own for _, family in found.values() for own in family.cells))
        whole = Family(list(range(len(cells))), cells).ordered(self.key_order)
        item = {own: place for place, own in enumerate(whole.cells)}
        spec: dict[str, Any] = {"shape": whole.shape}
        spec["items"] = None if whole.shape == () else list(map(list, whole.cells))
        for target, (part, family) in found.items():
            factor = np.ravel(factors[target]).astype(float)
            if len(factor) not in (1, len(family.places)) or not np.isfinite(factor).all():
                raise InputError(f"{name} needs one finite factor for {target}, or one an item.")
            entries = (
                family.places,
                [item[own] for own in family.cells],
                np.resize(factor, len(family.places)),
            )
            spec[part] = [
                [*old, *np.array(new).tolist()]
                for old, new in zip(spec.get(part, [[]] * 3), entries, strict=True)
            ]
            if self.add:
                continue
            if part == "matrix":
                self.matrix[np.divmod(family.places, self.matrix.shape[1])] = 0
            else:
                self.bases[part][family.places] = 0
        return spec

    def _target(self, target: Any) -> tuple[str, Family]:
        """The part of the model that a key of `predict` means, and the flat places in it."""
        key = ":".join(target) if isinstance(target, tuple) else str(target)
        if key[-3:].lower() in BOUNDS and key not in self._columns:
            return BOUNDS[key[-3:].lower()], self._family(key[:-3])
        if key.removesuffix(".rhs") in self._rows and key not in self._columns:
            return "rhs", self._rows[key.removesuffix(".rhs")]
        rows, _, columns = key.partition(":")
        if not columns or key in self._columns:
            return "objective", self._family(key)
        if rows not in self._rows:
            raise InputError(f"no constraint is called {rows!r}. {suggest(rows, self._rows)}")
        return "matrix", self._entries(key, self._rows[rows], self._family(columns))

    def _entries(self, key: str, rows: Family, columns: Family) -> Family:
        """Where those variables stand in those constraints, with a coefficient other than 0."""
        block = self.model.matrix[rows.places][:, columns.places].toarray() != 0
        if not block.any():
            raise InputError(f"{key} has no entries: those variables aren't in those constraints.")
        pairs = np.argwhere(block).tolist()
        if block.sum(axis=0).max() == 1 < len(block):  # each variable has a constraint of its own
            cells: list[Cells] = [columns.cells[j] for _, j in pairs]
        else:
            cells = [rows.cells[i] + columns.cells[j] for i, j in pairs]
        width = self.matrix.shape[1]
        return Family([rows.places[i] * width + columns.places[j] for i, j in pairs], cells)


def _lookup(listed: list[str], key_order: KeyOrder) -> dict[str, Family]:
    singles = {name: Family([place], [()]) for place, name in enumerate(listed)}
    return names.all_families(listed, key_order) | singles
