"""Real electricity prices, on which tasks are scheduled or a battery trades."""

from typing import Any, Literal

import numpy as np
from torch import Tensor

from pno_lightning.data.datasets.demand import TEST_SHARE, DailyDemand
from pno_lightning.data.datasets.demand_files import HOURS
from pno_lightning.data.datasets.downloads import fetched
from pno_lightning.data.datasets.icon import ICONData
from pno_lightning.data.datasets.icon_files import HALF_HOURS
from pno_lightning.data.samples import Samples
from pno_lightning.errors import InputError, require_choice
from pno_lightning.predictors import Task
from pno_lightning.problems.battery import Battery
from pno_lightning.problems.scheduling import EnergyScheduling


class ICONScheduling(ICONData):
    """Schedule a day's tasks on the ICON prices, as in Mandi et al. (JAIR 2024).

    The days are shuffled into 550, 100 and 139, as there. Idle and start-up costs are ignored.

    Args:
        instance: Which of the challenge's three: 10, 15 or 20 tasks, on 3, 3 or 5 machines.
        size: The number of days, drawn at random, or `all`.
        val_share: The share of the days outside the test split that chooses the epoch.

    Example:
        >>> data = ICONScheduling(instance=2)  # its files are downloaded when it is first used
    """

    seen_share = 650 / 789

    def __init__(
        self,
        instance: Literal[1, 2, 3] = 1,
        size: int | Literal["all"] = "all",
        val_share: float = 100 / 650,
        **kwargs: Any,
    ) -> None:
        super().__init__(size=size, val_share=val_share, **kwargs)
        require_choice("instance", str(instance), ["1", "2", "3"])
        self.instance = instance

    def layout(self) -> dict[str, Any]:
        return {"problem": type(self).__name__}

    def load(self) -> tuple[Task, dict[str, Samples]]:
        problem = read_instance(fetched(f"ICON/load{self.instance}.txt").read_text("ascii"))
        return self.priced(problem, ["prices"], HALF_HOURS)


class ICONBattery(ICONData):
    """Trade a day's half-hours on the ICON prices. The last fifth of the days is for testing.

    Args:
        battery: One of 48 periods. By default it has 1 MW and 2 MWh, and starts the day empty.
        size: The number of days, drawn at random, or `all`.
        val_share: The share of the days outside the test split that chooses the epoch.

    Example:
        >>> len(ICONBattery(prices="artificial", size=50).samples("test"))
        10
    """

    def __init__(
        self, battery: Battery | None = None, size: int | Literal["all"] = "all", **kwargs: Any
    ) -> None:
        super().__init__(size=size, **kwargs)
        self.problem = battery or Battery(HALF_HOURS, 2.0, max_discharge=0.5, start=0.0)
        require_choice("number of periods", str(self.problem.size), [str(HALF_HOURS)])

    def layout(self) -> dict[str, Any]:
        return {"problem": type(self).__name__}

    def divided(
        self, features: Tensor, labels: Tensor, width: int, first_test: int | None = None
    ) -> dict[str, Samples]:
        first_test = round((1 - TEST_SHARE) * len(labels) / width)
        return super().divided(features, labels, width, first_test)

    def load(self) -> tuple[Task, dict[str, Samples]]:
        return self.priced(self.problem, ["prices"], HALF_HOURS)


class PJMBattery(DailyDemand):
    """Trade a day's hours on PJM's day-ahead prices, after Donti, Amos and Kolter (2017).

    The prices are predicted from the day before's, the load forecast, both days' temperatures and
    the calendar. Unlike that paper's program, this scores on prices and not on their logarithms.

    Args:
        battery: One of 24 periods. By default it is the paper's, with penalties of 0.1 and 0.05.

    Example:
        >>> PJMBattery(Battery(capacity=2)).problem.parameters["prices"].shape
        (24,)
    """

    predicts = "prices"

    def __init__(self, battery: Battery | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.problem = battery or Battery(state_penalty=0.1, flow_penalty=0.05)
        require_choice("number of periods", str(self.problem.size), [str(HOURS)])

    def load(self) -> tuple[Task, dict[str, Samples]]:
        import pandas as pd

        hours = pd.read_csv(fetched("PJM/storage_data.csv"), index_col=0, parse_dates=True)
        hours = hours.asfreq("h").fillna({"temp_dca": hours["temp_dca"].ffill()})
        prices, load, temperature = hours.to_numpy().T.reshape(3, -1, HOURS)
        dates = hours.index[HOURS::HOURS]
        season = 2 * np.pi * dates.day_of_year / 365
        calendar = dates.day_of_week >= 5, np.cos(season), np.sin(season)
        weather = temperature[:-1], temperature[1:], temperature[1:] ** 2
        features = np.column_stack([np.arcsinh(prices[:-1]), load[1:], *weather, *calendar])
        whole = np.isfinite(np.hstack([features, prices[1:]])).all(axis=1)
        return self.in_time_order(self.problem, features[whole], prices[1:][whole])


def read_instance(text: str) -> EnergyScheduling:
    """The problem in the text of an instance file of the ICON challenge."""
    try:
        numbers = np.array(text.split(), float)
        minutes, resources, count = numbers[:3].astype(int).tolist()
        end, slots = 3 + count * (4 + resources), 1440 // minutes
        machines = numbers[3:end].reshape(count, -1)  # number, three unused costs, capacities
        tasks = numbers[end + 1 :].reshape(int(numbers[end]), 5 + resources)
    except (ValueError, IndexError, ZeroDivisionError):
        raise InputError(
            "an instance lists the minutes in a slot, and the numbers of resources and machines; "
            "for each machine 'id idle up down' and its capacities; the number of tasks; and for "
            "each task 'id duration earliest latest power' and its usage. This text doesn't."
        ) from None
    durations, earliest, latest = tasks[:, 1:4].T.tolist()
    needs = tasks[:, 4].tolist(), tasks[:, 5:].tolist(), machines[:, 4:].tolist()
    return EnergyScheduling(durations, *needs, earliest, latest, slots, minutes / 60)
