"""A table's periods, and its samples as they could have been known at some time."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.given import GivenData
from pno_lightning.data.table.features import Encoding, feature_place
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.loading import Loading
from pno_lightning.data.table.module import Table
from pno_lightning.data.table.parameters import Values
from pno_lightning.data.table.sheet import plain_header
from pno_lightning.data.table.splits import DROPPED, TEST, TRAIN, VAL, held_out
from pno_lightning.errors import InputError


class Window(NamedTuple):
    """Periods by their rank in time: those to learn from, and the later ones to decide."""

    history: range
    test: range


def _moments(instances: Instances) -> np.ndarray | None:
    """Each instance's date, if it has one. Several sites may share it."""
    for column, keys in zip(instances.columns, instances.keys, strict=True):
        if column in instances.readings:
            names = np.array(keys.names.to_pylist(), "datetime64[us]")
            return names[keys.codes[instances.first_rows]]
    return None


def _periods(instances: Instances) -> np.ndarray:
    moments = _moments(instances)
    if moments is None:
        return instances.in_time.argsort()
    return np.unique(moments, return_inverse=True)[1]


@dataclass
class _WindowLoading(Loading):
    """Learns the features' rules from the window's training rows alone."""

    window: Window | None = None
    departures: list[str] = field(default_factory=list)

    def _times(self) -> np.ndarray:
        return _periods(self.instances)

    def _meet_assumption(self, note: str) -> None:
        if self.window is None:  # it is the same in each window
            super()._meet_assumption(note)

    def _meet_leak(self, message: str) -> None:
        raise InputError(message)  # a backtest's decisions would all have the column

    def _splits(self, values: Values) -> np.ndarray:
        self._require_a_choice(values)
        instances, periods = self.instances, _periods(self.instances)
        if self.window is None:
            return np.where(instances.kept, TRAIN, DROPPED)
        history = np.unique(periods[np.isin(periods, self.window.history) & instances.kept])
        if not len(history):
            first = instances.name(int(np.argmax(periods == self.window.test[0])))
            raise InputError(f"there is nothing to learn from before {first}. Start later.")
        splits = np.full(periods.max() + 1, DROPPED)
        splits[history], splits[self.window.test] = TRAIN, TEST
        share = self.table.val_share * (len(history) > 1)
        splits = held_out(splits, history, VAL, share, len(history))
        return np.where(instances.kept, splits[periods], DROPPED)

    def _learn(self, encoding: Encoding, assigned: np.ndarray) -> None:
        self.learned = {"features": encoding.rules}
        scored, self.departures = (
            assigned[self.instances.codes] == TEST,
            [*self.derived.notes, *encoding.notes],
        )
        forecast = set(map(plain_header, self.table.forecast))
        for column, blank in encoding.blank.items():
            if plain_header(column) in forecast and (count := (blank & scored).sum()):
                self.departures.append(
                    f"The forecast {column!r} is blank in {count:,} scored row(s), which took "
                    "its median."
                )


class WindowData(GivenData):
    """The table's samples for one window."""

    def __init__(self, table: Table, window: Window) -> None:
        self._loaded = _WindowLoading(table, "fit", {}, window=window)
        task, splits = self._loaded.load()
        batch_size = table.batch_size_for(len(splits["train"]))
        super().__init__(
            task,
            splits,
            batch_size=batch_size,
            eval_batch_size=table.eval_batch_size,
            seed=table.seed,
        )
        self.forecast, self.members = table.forecast, self._loaded.members

    def notes(self) -> list[str]:
        """How the scored rows depart from the training rows, and their gaps in the forecast."""
        return self._loaded.departures

    def time_order(self, split: str) -> Tensor:
        return torch.from_numpy(self._loaded.in_time(split))

    def feature_place(self, column: int | str) -> tuple[int, float]:
        return feature_place(self._loaded.learned["features"], str(column))

    def sample_name(self, split: str, sample: int) -> str:
        return self._loaded.sample_name(split, sample)


class Timeline:
    """What a backtest needs to know of the whole table.

    Attributes:
        periods: Each instance's rank in time, which several may share.
        kept: Whether each instance can be used.
        names: Each instance's name.
        moments: Each period's date, or None.
        delay: The periods by which the outcomes arrive late, going by their shortest lag.
    """

    def __init__(self, table: Table) -> None:
        loading = _WindowLoading(table, "fit", {})
        self.task, _ = loading.load()
        instances = loading.instances
        self.periods, self.kept, self.notes = _periods(instances), instances.kept, instances.notes
        self.features = [rule["column"] for rule in loading.learned["features"]]
        moments = _moments(instances)
        self.moments = None if moments is None else np.unique(moments)
        self.names = np.array(
            [_instance_name(instances, row) for row in instances.first_rows], object
        )
        targets = set(map(plain_header, table.parameters.targets))
        lags = table.series.lags.items()
        self.delay = max((min(n) - 1 for c, n in lags if plain_header(c) in targets), default=0)

    def __len__(self) -> int:
        return int(self.periods.max()) + 1

    def period_from(self, start: object) -> int:
        """The first period at or after a date, or that of the instance with that name."""
        if len(named := self.periods[self.names == str(start)]):
            return int(named.min())
        if self.moments is None:
            raise InputError(
                f"start must name an instance, like {self.names[-1]!r}, not {start!r}."
            )
        try:
            moment = np.datetime64(str(start), "us")
        except ValueError:
            raise InputError(f"start must be a date like 2024-01-31, not {start!r}.") from None
        return int(np.searchsorted(self.moments, moment))


def _instance_name(instances: Instances, row: int) -> str:
    period = [instances.periods.name(row)] if instances.periods else []
    return ", ".join(period + [instances.sheet.cell(row, name) for name in instances.named_by])
