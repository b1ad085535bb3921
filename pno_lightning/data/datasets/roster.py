"""A generated roster, whose gaps are filled by whole agency shifts."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pno_lightning.data.datasets.synthetic import SyntheticData
from pno_lightning.data.samples import Samples
from pno_lightning.errors import require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems import ParametricProblem

SHIFTS = ["early", "late", "night"]
WAGES = [1.0, 1.1, 1.4]
USUAL_NEED = [6.0, 5.0, 3.0]  # nurses' worth of work


class SyntheticRoster(SyntheticData):
    """Roster a ward's nurses for each shift, before its workload is known.

    The parameter `demand` is predicted, in nurses' worth of work. What the roster leaves is met by
    agency nurses, who come for whole shifts, so both stages are integer. A nurse works at most one
    shift a day, and the nurses have one day in seven off between them.

    Args:
        days: The days of a roster, with three shifts each.
        nurses: The ward's own nurses.
        agency_factor: The price of an agency shift, in a nurse's wages for that shift.

    Example:
        >>> SyntheticRoster(days=2).problem.variables["staff"].places.shape
        (2, 3)
    """

    def __init__(
        self, days: int = 7, nurses: int = 20, agency_factor: float = 4.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(days=days, nurses=nurses, agency_factor=agency_factor)
        self.refuse_too_many(days * len(SHIFTS))
        self.days, self.problem = days, _roster(days, nurses, agency_factor)

    def finished(self, values: Tensor) -> Tensor:
        return values * torch.tensor(USUAL_NEED * self.days)

    def load(self) -> tuple[Task, dict[str, Samples]]:
        return self.generated(self.problem)


def _roster(days: int, nurses: int, agency_factor: float) -> ParametricProblem:
    count = days * len(SHIFTS)
    each, by_day = (
        sparse.eye_array(count),
        sparse.kron(sparse.eye_array(days), [[1.0] * len(SHIFTS)]),
    )
    places, wages = np.arange(2 * count).reshape(2, days, -1), np.tile(WAGES, days)
    cells = [[str(day), shift] for day in range(days) for shift in SHIFTS]
    entering = [list(range(count)), list(range(count)), [1.0] * count]
    return ParametricProblem(
        sparse.block_array([[each, each], [by_day, None], [np.ones((1, count)), None]]),
        [0.0] * count + [nurses] * days + [nurses * days * 6 // 7],
        sense="min",
        relations=[">="] * count + ["<="] * (days + 1),
        integer=True,
        known=[*wages.tolist(), *(agency_factor * wages).tolist()],
        parameters={"demand": {"shape": [days, len(SHIFTS)], "items": cells, "rhs": entering}},
        variables={
            name: {"places": own.tolist(), "items": cells}
            for name, own in zip(["staff", "agency"], places, strict=True)
        },
        recourse=places[1].ravel().tolist(),
    )
