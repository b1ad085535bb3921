"""A `gurobipy` model, or a file that it reads, as the arguments of a `LinearProblem`."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError, LicenceError
from pno_lightning.problems.formulation import NO_LIMIT
from pno_lightning.problems.importers.listed import ListedModel, QuadraticRow
from pno_lightning.problems.importers.selection import with_parameters

UNSUPPORTED = {
    "NumSOS": "SOS constraints",
    "NumGenConstrs": "general constraints",
    "NumPWLObjVars": "a piecewise-linear objective",
    "IsMultiObj": "several objectives",
    "NumScenarios": "scenarios",
}
PYOMO_ONE = "ONE_VAR_CONSTANT"  # the variable, fixed at 1, that carries Pyomo's constants
PYOMO_ROWS = {
    r"c_[elu]_(.+)_": r"\1",
    r"r_l_([^(]+)(.*)_": r"\1_lower\2",
    r"r_u_([^(]+)(.*)_": r"\1_upper\2",
}


def file_arguments(path: Path, predict: Any, recourse: Any, add: bool) -> dict[str, Any]:
    import gurobipy as gp

    kinds = {suffix.lower() for suffix in path.suffixes}
    if not path.is_file() or not {".lp", ".mps"} & kinds:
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
            listed = _as_its_writer_meant(listed_model(model))
        listed.is_from_file = True
        if ".lp" in kinds:
            _refuse_run_together(listed.names)
        elif _commented_maximum(path):
            listed.sense = "max"
        return with_parameters(listed, predict, recourse, add)
    except (gp.GurobiError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def model_arguments(model: Any, predict: Any, recourse: Any, add: bool) -> dict[str, Any]:
    import gurobipy as gp

    if not isinstance(model, gp.Model):
        raise InputError(f"expected a gurobipy Model, not {model!r}.")
    try:
        listed = listed_model(model)
    except UnicodeDecodeError:
        raise InputError("gurobipy can't read back a name with accents. Use ASCII names.") from None
    listed.handles = model.getVars()
    return with_parameters(listed, predict, recourse, add)


def obstacles(model: Any) -> list[str]:
    """What the model has beyond linear and quadratic terms in continuous and integer variables."""
    model.update()
    found = [what for attribute, what in UNSUPPORTED.items() if model.getAttr(attribute)]
    if {"S", "N"} & set(model.getAttr("VType", model.getVars())):
        found.append("semi-continuous variables")
    if model.Params.LazyConstraints:
        found.append("constraints that a callback adds")
    return found


def listed_model(model: Any) -> ListedModel:
    if found := obstacles(model):
        raise InputError(
            f"the model has {' and '.join(found)}, which can't be copied. Rewrite them with linear "
            "constraints and integer variables."
        )
    variables, constraints = model.getVars(), model.getConstrs()
    if not variables:
        raise InputError("the model has no variables.")
    count, kinds = len(variables), np.array(model.getAttr("VType", variables))
    lower, upper = (np.array(model.getAttr(bound, variables)) for bound in ("LB", "UB"))
    rows = {
        name: [row.getAttr(name) for row in constraints] for name in ("RHS", "Sense", "ConstrName")
    }
    listed = ListedModel(
        sense="max" if model.ModelSense < 0 else "min",
        matrix=sparse.csr_array(model.getA() if constraints else (0, count)),
        rhs=np.clip(rows["RHS"], -NO_LIMIT, NO_LIMIT),
        relations=rows["Sense"],
        lower=np.where(kinds == "B", lower.clip(min=0), lower),
        upper=np.where(kinds == "B", upper.clip(max=1), upper),
        integer=kinds != "C",
        binary=np.flatnonzero(kinds == "B").tolist(),
        costs=np.array(model.getAttr("Obj", variables)),
        constant=model.ObjCon,
        names=_distinct(model.getAttr("VarName", variables)),
        row_names=_distinct(rows["ConstrName"]),
        quadratic=2 * _products(model.getObjective(), count) if model.NumQNZs else None,
    )
    for place, row in enumerate(model.getQConstrs()):
        terms, linear = model.getQCRow(row), np.zeros(count)
        for k in range((own := terms.getLinExpr()).size()):
            linear[own.getVar(k).index] += own.getCoeff(k)
        name = row.QCName or f"QC{place}"
        listed.curved.append(
            QuadraticRow(name, _products(terms, count), linear, row.QCSense, row.QCRHS)
        )
    # addRange adds a slack variable, named after its row.
    slacks = {f"Rg{name}" for name in rows["ConstrName"]}
    listed.hidden = [
        place for place, name in enumerate(listed.names) if name in slacks or name == PYOMO_ONE
    ]
    return listed


def _products(terms: Any, count: int) -> sparse.csr_array:
    """The symmetric M in an expression's `xᵀMx`."""
    entries = [(terms.getVar1(k).index, terms.getVar2(k).index) for k in range(terms.size())]
    values = [terms.getCoeff(k) / 2 for k in range(terms.size())]
    half = sparse.csr_array((values, np.array(entries, int).reshape(-1, 2).T), (count, count))
    return half + half.T


def _as_its_writer_meant(listed: ListedModel) -> ListedModel:
    """Without the marks that Pyomo and linopy add to the names that their users wrote."""

    def unmarked(names: list[str], marks: dict[str, str]) -> list[str]:
        for pattern, plain in marks.items():
            tried = [re.sub(f"^{pattern}$", plain, name) for name in names]
            names = tried if len(set(tried)) == len(tried) else names
        return names

    numbered = {r"(.+?)(\(\))?#\d+": r"\1"}
    listed.names = unmarked(listed.names, numbered)
    listed.row_names = unmarked(listed.row_names, numbered | PYOMO_ROWS)
    listed.curved = [
        row._replace(name=unmarked([row.name], PYOMO_ROWS)[0]) for row in listed.curved
    ]
    return listed


def _refuse_run_together(names: list[str]) -> None:
    """Gurobi reads `3x` or `x+y` as one new variable, where other programs read a term."""
    for name in names:
        outside_brackets = re.sub(r"[\[(].*[\])]", "", name)
        if re.search(r"^[\d.]|[-+*^<>=]", outside_brackets):
            raise InputError(
                f"{name!r} would be read as the name of one variable. Put spaces between numbers, "
                "signs and names, as in `3 x + y <= 4`."
            )


def _commented_maximum(path: Path) -> bool:
    """PuLP keeps an MPS file's sense in a comment on its first line, which solvers skip."""
    import fsspec

    with fsspec.open(path, "rb", compression="infer") as file:
        return (
            re.match(rb"(\xef\xbb\xbf)?\*\s*sense\s*:\s*max", file.readline().lower()) is not None
        )


def _distinct(names: list[str]) -> list[str]:
    """Gurobi lets names repeat. Such a name would mean several things, so each gets its place."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}#{place}" for place, name in enumerate(names)]
