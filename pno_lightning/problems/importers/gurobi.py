"""A `gurobipy` model, or a file that it reads, as the arguments of a `LinearProblem`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gurobipy as gp
import numpy as np
from gurobipy import GRB
from scipy import sparse

from pno_lightning.errors import InputError, LicenceError, suggest

NOT_LINEAR = {
    "NumQNZs": "a quadratic objective",
    "NumQConstrs": "quadratic constraints",
    "NumSOS": "SOS constraints",
    "NumGenConstrs": "general constraints",
    "NumPWLObjVars": "a piecewise-linear objective",
    "IsMultiObj": "several objectives",
}


def file_arguments(path: Path, predict: Any) -> dict[str, Any]:
    if not path.is_file() or not {".lp", ".mps"} & {suffix.lower() for suffix in path.suffixes}:
        raise InputError(f"{path} is not an existing .lp or .mps file.")
    try:
        environment = gp.Env(params={"OutputFlag": 0})
    except gp.GurobiError as error:
        raise LicenceError(
            f"reading {path} needs Gurobi to start, at any size of licence ({error}). "
            "Upgrade gurobipy, or give the matrices to LinearProblem."
        ) from None
    try:
        with environment, gp.read(str(path), environment) as model:
            return model_arguments(model, predict)
    except (gp.GurobiError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def obstacles(model: gp.Model) -> list[str]:
    """What the model has beyond linear constraints on continuous and integer variables."""
    model.update()
    found = [what for attribute, what in NOT_LINEAR.items() if model.getAttr(attribute)]
    if {GRB.SEMICONT, GRB.SEMIINT} & set(model.getAttr("VType", model.getVars())):
        found.append("semi-continuous variables")
    if model.Params.LazyConstraints:
        found.append("constraints that a callback adds")
    return found


def model_arguments(model: gp.Model, predict: Any) -> dict[str, Any]:
    if not isinstance(model, gp.Model):
        raise InputError(f"expected a gurobipy Model, not {model!r}.")
    if found := obstacles(model):
        raise InputError(
            f"the model has {' and '.join(found)}, so it is not linear. Rewrite them, or solve "
            "it in a function and use FunctionProblem."
        )
    variables, constraints = model.getVars(), model.getConstrs()
    if not variables:
        raise InputError("the model has no variables.")
    names, kinds = model.getAttr("VarName", variables), np.array(model.getAttr("VType", variables))
    predicted = list(range(len(names)) if predict is None else _chosen(predict, variables, names))
    known = np.array(model.getAttr("Obj", variables))
    known[predicted] = 0
    lower, upper = (np.array(model.getAttr(bound, variables)) for bound in ("LB", "UB"))
    binary = kinds == GRB.BINARY
    rhs = np.array(model.getAttr("RHS", constraints) if constraints else [])
    real = np.flatnonzero(np.abs(rhs) < 1e20)  # Gurobi takes the others as always met
    constraints = [constraints[row] for row in real]
    return {
        "matrix": model.getA()[real] if constraints else sparse.csr_array((0, len(names))),
        "rhs": rhs[real],
        "sense": "max" if model.ModelSense == GRB.MAXIMIZE else "min",
        "relations": [constraint.Sense for constraint in constraints],
        "lower": np.where(binary, lower.clip(min=0), np.where(lower <= -1e20, -np.inf, lower)),
        "upper": np.where(binary, upper.clip(max=1), np.where(upper >= 1e20, np.inf, upper)),
        "integer": kinds != GRB.CONTINUOUS,
        "predicted": predicted,
        "known": known,
        "constant": model.ObjCon,
        "variable_names": _distinct(names),
        "constraint_names": _distinct([constraint.ConstrName for constraint in constraints]),
    }


def _chosen(predict: Any, variables: list[gp.Var], names: list[str]) -> Iterator[int]:
    if isinstance(predict, gp.Var):
        if not 0 <= predict.index < len(variables) or not predict.sameAs(variables[predict.index]):
            raise InputError("predict has a variable that belongs to another model.")
        yield predict.index
    elif isinstance(predict, str):
        pattern = re.compile(re.escape(predict).replace(r"\*", ".*") + r"([\[(].*)?")
        found = [place for place, name in enumerate(names) if pattern.fullmatch(name)]
        if not found:
            stems = dict.fromkeys(re.split(r"[\[(]", name)[0] for name in names)
            raise InputError(f"no variable is called {predict!r}. {suggest(predict, stems)}")
        yield from found
    else:
        if isinstance(predict, gp.MVar):
            predict = predict.reshape(-1).tolist()
        if not hasattr(predict, "__iter__"):
            raise InputError(f"predict must hold variables or their names, not {predict!r}.")
        for part in predict.values() if isinstance(predict, Mapping) else predict:
            yield from _chosen(part, variables, names)


def _distinct(names: list[str]) -> list[str]:
    """Gurobi lets names repeat. Such a name would mean several things, so each gets its place."""
    counts = dict(zip(*np.unique(names, return_counts=True), strict=True))
    return [name if counts[name] == 1 else f"{name}#{place}" for place, name in enumerate(names)]
