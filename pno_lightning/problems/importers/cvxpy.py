"""A cvxpy model as a problem, through the affine maps into which cvxpy compiles it."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError, require_choice
from pno_lightning.problems.base import Correction, Penalty
from pno_lightning.problems.importers.compiled import Compiled, arguments_of
from pno_lightning.problems.parametric import ParametricProblem, Rule

STRUCTURED = ("symmetric", "diag", "PSD", "NSD", "hermitian", "complex", "imag", "sparsity")

Items = Mapping[str, Sequence[Any]]


def from_cvxpy(
    model: Any,
    recourse: Any = None,
    items: Items | None = None,
    **repair: Any,
) -> ParametricProblem:
    """A copy of a linear, mixed-integer or convex quadratic cvxpy model.

    Parameters and variables go by their names. A parameter that has a value is fixed at it, unless
    a sample gives another. The result holds plain arrays, and no longer needs cvxpy.

    Args:
        model: A `cvxpy.Problem` that follows cvxpy's rules for parameters (DPP).
        recourse: The variables, or their names, that are chosen after the truth is seen. The
            helper variables that cvxpy adds, as for `pos`, always are.
        items: For a parameter or a variable, its entries' names in a table. Without them, a
            table's items are taken in their order.
        repair: `correction`, `move_price` and `penalty`, as for `ParametricProblem`.

    Example:
        >>> import cvxpy as cp
        >>> import pno_lightning as pno
        >>> order, demand = cp.Variable(name="order"), cp.Parameter(name="demand")
        >>> cost = 9 * cp.pos(demand - order) + 2 * cp.pos(order - demand)
        >>> oracle = pno.Oracle(from_cvxpy(cp.Problem(cp.Minimize(cost))))
        >>> pno.regret({"demand": [8, 12]}, {"demand": [10, 10]}, oracle).tolist()
        [18.0, 4.0]
    """
    return ParametricProblem(**_arguments(model, recourse, items or {}), **repair)


class CvxpyModel(ParametricProblem):
    """`from_cvxpy` for a config: the model that one of your functions returns.

    A checkpoint holds the model's arrays, and needs neither the function nor cvxpy.

    Args:
        build: A function without arguments that returns a `cvxpy.Problem`. In a config, write
            `module.function`. The other arguments are those of `from_cvxpy`.

    Example:
        >>> import cvxpy as cp
        >>> def shop():
        ...     stock, margin = cp.Variable(2, name="stock"), cp.Parameter(2, name="margin")
        ...     return cp.Problem(cp.Maximize(margin @ stock), [stock >= 0, cp.sum(stock) <= 4])
        >>> list(CvxpyModel(shop).parameters)
        ['margin']
    """

    title = "your model"

    def __init__(
        self,
        build: Callable[[], Any],
        recourse: str | list[str] | None = None,
        items: dict[str, list[str | int] | list[list[str | int]]] | None = None,
        correction: Rule | Correction | None = None,
        move_price: float = 0.0,
        penalty: Penalty | None = None,
    ) -> None:
        arguments = _arguments(build(), recourse, items or {})
        arguments |= {"correction": correction, "move_price": move_price, "penalty": penalty}
        self._describe_as(ParametricProblem, arguments)
        super().__init__(**arguments)


def _arguments(model: Any, recourse: Any, items: Items) -> dict[str, Any]:
    import cvxpy as cp

    if not isinstance(model, cp.Problem) or not model.variables():
        raise InputError(f"expected a cvxpy Problem with variables, not {model!r:.80}.")
    model = _with_bounds_as_constraints(model)
    model = _with_constants(model, [p for p in model.parameters() if _is_structured(p)])
    _refuse_unsupported(model)
    compiled = _compile(model, with_quadratic=True)
    if curving := compiled.curving_parameters():
        model = _with_constants(model, [p for p in model.parameters() if p.name() in curving])
        # A factor that is still open moves into the linear part, with its square as a cone.
        is_fixed = not curving & {p.name() for p in model.parameters()}
        compiled = _compile(model, with_quadratic=is_fixed)
    arguments = arguments_of(compiled, "max" if isinstance(model.objective, cp.Maximize) else "min")
    variables, parameters = arguments["variables"], arguments["parameters"]
    for own in model.parameters():
        spec = parameters[own.name()]
        if own.value is not None:
            spec["value"] = own.value.toarray() if sparse.issparse(own.value) else own.value
        if own.is_nonneg() != own.is_nonpos():
            spec["lower" if own.is_nonneg() else "upper"] = 0.0
    for name, listed in items.items():
        require_choice("parameter or variable", name, [*parameters, *variables])
        for spec in filter(None, (parameters.get(name), variables.get(name))):
            size = np.size(spec["places"]) if "places" in spec else math.prod(spec["shape"])
            spec["items"] = [list(map(str, np.atleast_1d(np.array(own, object)))) for own in listed]
            if not len(listed) == len(set(map(tuple, spec["items"]))) == size:
                raise InputError(f"items must give {name} {size} different names.")
    waiting = np.ones(len(arguments["known"]), bool)
    given = recourse if isinstance(recourse, list | tuple | set) else [recourse]
    named = [own if isinstance(own, str) else own.name() for own in given if own is not None]
    for name in named:
        require_choice("variable", name, variables)
    for name, spec in variables.items():
        waiting[spec["places"]] = name in named
    if waiting.all():
        raise InputError("recourse names every variable, so nothing is decided beforehand.")
    return arguments | {"recourse": np.flatnonzero(waiting)}


def _is_structured(leaf: Any) -> bool:
    return any(leaf.attributes.get(name) not in (None, False) for name in STRUCTURED)


def _with_constants(model: Any, parameters: list[Any]) -> Any:
    """The model with those of the parameters that have a value replaced by it."""
    import cvxpy as cp

    fixed = {id(own): cp.Constant(own.value) for own in parameters if own.value is not None}
    return _replaced(model, fixed, [])


def _with_bounds_as_constraints(model: Any) -> Any:
    """cvxpy counts a variable with a parameter in its bounds as that parameter in any product."""
    import cvxpy as cp

    plain, limits = {}, []
    for variable in model.variables():
        lower, upper = variable.attributes.get("bounds") or (None, None)
        moving = [isinstance(side, cp.Expression) for side in (lower, upper)]
        if any(moving):
            kept = [None if moving[0] else lower, None if moving[1] else upper]
            traits = variable.attributes | {"bounds": None if all(moving) else kept}
            plain[id(variable)] = new = cp.Variable(variable.shape, variable.name(), **traits)
            limits += [new >= lower] if moving[0] else []
            limits += [new <= upper] if moving[1] else []
    return _replaced(model, plain, limits)


def _replaced(model: Any, leaves: dict[int, Any], more: list[Any]) -> Any:
    if not leaves:
        return model
    constraints = [own.tree_copy(leaves) for own in model.constraints] + more
    return type(model)(type(model.objective)(model.objective.expr.tree_copy(leaves)), constraints)


def _refuse_unsupported(model: Any) -> None:

    for kind, leaves in (("variable", model.variables()), ("parameter", model.parameters())):
        names = [leaf.name() for leaf in leaves]
        for leaf in leaves:
            if names.count(leaf.name()) > 1:
                raise InputError(f"two {kind}s are called {leaf.name()!r}. Name each differently.")
            if _is_structured(leaf):
                raise InputError(
                    f"the {kind} {leaf.name()} is declared symmetric, diagonal, sparse or complex. "
                    + ("Give it a value." if kind == "parameter" else "Write that as constraints.")
                )
    rules = {
        "is not convex by cvxpy's rules (DCP)": {},
        "is not affine in the parameters (DPP): a product may have a parameter on one side only, "
        "so give a product of parameters as one new parameter, or write the other side as a "
        "variable with a constraint, and name it under `recourse`": {"dpp": True},
    }
    for cause, rule in rules.items():
        for part in (model.objective, *model.constraints):
            if not part.is_dcp(**rule):
                raise InputError(f"the term `{_culprit(part, rule)!s:.200}` {cause}.")


def _culprit(term: Any, rule: dict[str, bool]) -> Any:
    """The smallest part of a term that breaks the rule."""
    return next((_culprit(part, rule) for part in term.args if not part.is_dcp(**rule)), term)


def _compile(model: Any, with_quadratic: bool) -> Compiled:
    import cvxpy as cp
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

    class Target(CLARABEL):
        """Asks cvxpy for all that our back ends take, which none of its own targets does."""

        MIP_CAPABLE, BOUNDED_VARIABLES = True, False
        SUPPORTED_CONSTRAINTS = MI_SUPPORTED_CONSTRAINTS = (cp.Zero, cp.NonNeg, cp.SOC)

        def name(self) -> str:
            return "PNO_LIGHTNING"

    def compiled(problem: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # about the speed of cvxpy's own solves
            options = {"use_quad_obj": with_quadratic}
            return problem.get_problem_data(Target(), enforce_dpp=True, solver_opts=options)

    # A spare parameter makes cvxpy keep its maps even where the model has none.
    spare, own = cp.Parameter(), model.objective
    try:
        data, chain, _ = compiled(cp.Problem(type(own)(own.expr + 0 * spare), model.constraints))
    except cp.SolverError:
        for part in (own, *model.constraints):
            alone = cp.Problem(own) if part is own else cp.Problem(cp.Minimize(0), [part])
            try:
                compiled(alone)
            except cp.SolverError:
                raise InputError(
                    f"the term `{part!s:.200}` is neither linear nor quadratic."
                ) from None
        raise
    return Compiled.of(model, data[cp.settings.PARAM_PROB], chain)
