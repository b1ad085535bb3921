"""What a table needs to know of a problem's parameters."""

from typing import NamedTuple

from pno_lightning.problems import Problem


class Parameter(NamedTuple):
    shape: tuple[int, ...] | None
    size: int | None
    per_item: bool
    items: dict[tuple[str, ...], int] | None


def declared(problem: Problem, name: str) -> Parameter:
    if name not in (problem.primary or problem.objective, *problem.per_item):
        return Parameter(None, None, False, None)
    size = problem.width(name) if problem.size else None
    names = None if problem.lacks else problem.item_names(name)
    return Parameter((size,) if size else None, size, True, names)
