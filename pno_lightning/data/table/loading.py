"""One pass from a `Table`'s settings to its samples."""

import functools
import logging
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities import rank_zero_only, rank_zero_warn
from torch import Tensor

from pno_lightning.data.samples import Samples
from pno_lightning.data.table import cells, expectations, identity, output, splits, twins
from pno_lightning.data.table.choice import FeatureChoice
from pno_lightning.data.table.features import Encoding, Rule, learn_rules, width
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.items import Items
from pno_lightning.data.table.layout import Layout
from pno_lightning.data.table.names import ABSENT
from pno_lightning.data.table.parameters import Values, refuse_codes, refuse_extremes
from pno_lightning.data.table.periods import Periods
from pno_lightning.data.table.reading import read_sheet
from pno_lightning.data.table.series import Derived
from pno_lightning.data.table.sheet import Sheet, some
from pno_lightning.data.table.splits import DROPPED, SPLITS, TEST, TRAIN, VAL
from pno_lightning.errors import InputError
from pno_lightning.predictors import Task

Purpose = Literal["fit", "score", "predict"]
NAMED_FEATURES = 20


@dataclass
class Loading:
    """A table, read for one purpose.

    Args:
        table: The `Table`, for its settings.
        learned: What training learned. Fitting replaces it with what holds afterwards.
    """

    table: Any
    purpose: Purpose
    learned: dict[str, Any]
    notes: list[str] = field(default_factory=list)

    def load(self) -> tuple[Task, dict[str, Samples]]:
        table, deciding = self.table, self.purpose == "predict"
        self.choice = FeatureChoice(table)
        self.instances = instances = self._instances()
        given_order = table.item_order or self.learned.get("item_order")
        items = Items(instances, table.item, given_order)
        axes = {} if table.item_order else dict(self.learned.get("axes", {}))
        self.layout = layout = Layout(items, table.parameters.problem, axes)
        self.derived = self._derived(items)
        values = table.parameters.read(layout, with_targets=not deciding)
        if self.purpose == "fit" and not self.learned:
            layout.refuse_two_orders()
        if deciding:
            output.refuse_taken_names(instances.sheet, table.parameters)
        elif table.extremes == "error" and "train" not in self.learned:
            for column in table.parameters.targets:
                refuse_extremes(layout, column, self._times())
        if table.extremes == "error":
            for columns in table.parameters.known.values():
                for column in columns:
                    refuse_codes(layout, column)
        if self.purpose != "fit":
            expectations.hold_slots(layout, self.learned.get("slots"))
        if self.purpose != "fit" and not table.optional_items:
            expectations.hold_items(layout, self.learned.get("items", []))
        if not items.columns:
            self._hold_twins()
        assigned = np.where(instances.kept, TEST, DROPPED) if deciding else self._splits(values)
        encoding = self._encoding(assigned)
        assigned[~instances.kept] = DROPPED
        if self.purpose == "fit":
            self._learn(encoding, assigned)
            for note in layout.assumptions():
                self._meet_assumption(note)
            if idle := [rule["column"] for rule in encoding.rules if not width(rule)]:
                names = some(map(repr, idle), len(idle))
                self.notes.append(f"Unused, as their values never vary or never repeat: {names}.")
        self.notes += [*instances.notes, *self._absences(values), *self.derived.notes]
        self.notes += encoding.notes
        self.members = {name: np.flatnonzero(assigned == at) for at, name in enumerate(SPLITS)}
        if deciding:
            self.members = {"predict": self.members["test"]}
        else:
            self.notes[:0] = splits.ranges(instances, assigned)
            # The cells are now needed only to name an instance.
            named = instances.sheet.select(instances.columns)
            instances.sheet = items.sheet = layout.sheet = named
            del self.derived
            if instances.periods:
                instances.periods.sheet = named
        return self._samples(encoding, values)

    def in_time(self, split: str) -> np.ndarray:
        """The split's samples, from the earliest to the latest."""
        return self.instances.in_time.argsort()[self.members[split]].argsort()

    def sample_name(self, split: str, sample: int) -> str:
        instances, number = self.instances, self.members[split][sample]
        row = instances.sheet.rows[instances.first_rows[number]]
        return f"{instances.sheet.name}, {instances.name(number)} (from row {row})"

    def _instances(self) -> Instances:
        table, trained = self.table, self.learned.get("dates", {})
        if table.source is None:
            raise InputError("Table needs a path: the file, or from Python a DataFrame.")
        sheet = self._read(table.source)
        periods = table.time and Periods(sheet, table.time, table.period, trained.get(table.time))
        by_order = (
            self.purpose == "fit" and table.split_by == "order" and "train" not in self.learned
        )
        if by_order and table.split is not None:
            by_order = not cells.matches(cells.keys(sheet, table.split).names, "^(val|dev)").any()
        instances = Instances(sheet, table.instance, periods or None, by_order, trained)
        if self.purpose != "predict":
            instances.droppable[:] = table.incomplete == "drop"
            instances.droppable_for_clocks = True
            instances.remedy = ', or drop such instances with `incomplete="drop"`' * (
                table.incomplete != "drop"
            )
        return instances

    def _read(self, source: Any) -> Sheet:
        table = self.table
        wanted = [*table.roles, *(table.features or []), *self.choice.own_forecast()]
        sheet = read_sheet(source, wanted, table.encoding, table.sheet)
        sheet.decimal, sheet.day_first = table.decimal, table.day_first
        sheet.date_format, sheet.trained_units = table.date_format, self.learned.get("units", {})
        return sheet

    def _derived(self, items: Items) -> Derived:
        table, instances = self.table, self.instances
        needed, history = np.zeros(len(instances), bool), None
        if instances.periods and table.series.windows:
            periods = instances.periods
            if table.history is not None:
                reading = periods.trained or periods.dates.reading
                history = Periods(self._read(table.history), table.time, table.period, reading)
            if self.purpose == "predict":
                # Earlier periods may be there only to be looked back at.
                needed = instances.holding(periods.numbers == periods.numbers.max()) | bool(history)
                instances.droppable = ~needed
        series = [*table.instance, *items.series]
        return Derived(table.series, instances, series, items.codes, history, needed)

    def _times(self) -> np.ndarray | None:
        """Each instance's rank in time, where later rows mustn't change how it is read."""
        return None

    def _hold_twins(self) -> None:
        """With no `item`, only its cells tell a row from its copy."""
        if "distinct_rows" not in self.learned and self.purpose == "fit":
            outcomes = self.table.parameters.targets
            self.learned = self.learned | {
                "distinct_rows": twins.are_rare(self.instances, outcomes)
            }
        if self.learned.get("distinct_rows"):
            twins.hold(self.instances)

    def _splits(self, values: Values) -> np.ndarray:
        """Each instance's split. One that the model has met stays where it was."""
        table, instances, learned = self.table, self.instances, self.learned
        fitting = self.purpose == "fit"
        assigned = np.full(len(instances), TRAIN if fitting else TEST)
        if table.split is not None:
            assigned = splits.marked(instances, table.split)
        assigned[~instances.kept] = DROPPED
        if fitting:
            self._require_a_choice(values)
            order = np.arange(len(instances)) if "train" in learned else instances.in_time
            if table.split_by == "random":
                order = torch.randperm(len(instances), generator=table.generator("split")).numpy()
            total = int((assigned == TRAIN).sum())
            if table.split is None:
                assigned = splits.held_out(assigned, order, TEST, table.test_share, total)
            if not total or VAL not in assigned:
                assigned = splits.held_out(assigned, order, VAL, table.val_share, total)
        self.sketches = identity.Sketches(instances)
        verdicts = [self.sketches.met_in(learned.get("met", []))]
        if "train" in learned:
            verdicts.append(
                identity.met_by_hash(instances, values.labels, values.rows != ABSENT, learned)
            )
        for split in (VAL, TRAIN):
            assigned[(np.array(verdicts) == split).any(axis=0) & instances.kept] = split
        return assigned

    def _require_a_choice(self, values: Values) -> None:
        """With one item an instance, and outcomes of one sign, every model decides alike."""
        instances = self.instances
        layout, predicted = self.layout, list(self.table.parameters.predict)
        if layout.has_own_items or predicted != [layout.problem.objective]:
            return
        outcomes = values.labels[values.rows != ABSENT]
        one_sided = max((outcomes >= 0).mean(), (outcomes <= 0).mean()) > 0.95
        single = np.bincount(instances.codes) == 1
        if one_sided and single.mean() > 0.9 and single.sum() > 10:
            raise InputError(
                f"{instances.sheet.name}: {' and '.join(instances.columns)} gives each instance "
                "only one row, so there is nothing to decide. Name as `instance` what the rows of "
                "one decision share, or give a timestamp as `time`, with a `period` such as day."
            )

    def _encoding(self, assigned: np.ndarray) -> Encoding:
        by_row = assigned[self.instances.codes]
        training = np.flatnonzero(by_row == TRAIN)
        # A checkpoint may hold no extents, and then only the rows at hand can tell.
        judging = training if self.purpose == "fit" else np.arange(len(by_row))
        sheet = self.derived.sheet(self.learned.get("extents", {}), judging)
        sheet = self.choice.with_items(sheet, self.layout, self.learned.get("features"))
        rules = self.learned.get("features") or self._rules(sheet, training)
        self.choice.refuse_others(rules)
        watched = by_row == TEST if self.purpose != "fit" else np.isin(by_row, [VAL, TEST])
        encoding = Encoding(sheet, rules, watched)
        if self.purpose != "fit":
            deciding = self.purpose == "predict"
            expectations.hold_features(self.instances, encoding, self.learned, deciding)
        elif "features" in self.learned:
            expectations.hold_resumed(encoding, self.learned)
        return encoding

    def _rules(self, sheet: Sheet, training: np.ndarray) -> list[Rule]:
        table, columns = self.table, self.choice.columns(sheet)
        rules = learn_rules(self.instances, sheet, columns, training, table.max_categories)
        if table.features is None:
            _announce_features(tuple(columns))
            for leak in self.choice.leaks(self.instances.sheet, rules, training):
                self._meet_leak(leak)
        return rules

    def _meet_assumption(self, note: str) -> None:
        self.notes.append(note)
        announce(note)

    def _meet_leak(self, message: str) -> None:
        """Made-up data may have no noise. With real data, deciding will miss the column."""
        self.notes.append(message)
        rank_zero_warn(message)

    def _learn(self, encoding: Encoding, assigned: np.ndarray) -> None:
        raw = [rule for rule in encoding.rules if rule["column"] in self.instances.sheet]
        richest = sorted((r for r in raw if "median" in r), key=lambda r: -r.get("different", 0))
        sketched = [self.table.parameters.targets[0], *(rule["column"] for rule in richest[:1])]
        self.learned = self.learned | {
            "features": encoding.rules,
            "axes": self.layout.axes,
            "extents": self.derived.extents,
            "units": encoding.sheet.units | self.learned.get("units", {}),
            "dates": self.instances.readings,
            "met": self.sketches.recorded(self.learned.get("met", []), sketched, assigned),
            **expectations.habits(self.layout, encoding),
        }

    def _absences(self, values: Values) -> list[str]:
        if not (self.layout.has_own_items and "mask" in values.known):
            return []
        lacking = np.flatnonzero(~values.known["mask"].all(axis=1) & self.instances.kept)
        names = self.instances.listed(lacking)
        return [f"{len(lacking):,} instance(s) lack items, which can't be chosen there: {names}."]

    def _task(self, feature_shape: list[int]) -> Task:
        parameters = self.table.parameters
        pairing: Any = "shared" if parameters.shares_features else "none"
        predicted, problem = list(parameters.predict), self.layout.problem
        return Task(
            problem, feature_shape, pairing=pairing, predicts=predicted, widths=parameters.widths
        )

    def _samples(self, encoding: Encoding, values: Values) -> tuple[Task, dict[str, Samples]]:
        pool: Any = encoding.features
        rows = np.where(values.rows == ABSENT, len(pool) - 1, values.rows)
        return self._task([pool.shape[1]]), {
            name: _RowSamples(
                pool,
                torch.from_numpy(values.labels[chosen]),
                torch.from_numpy(rows[chosen]),
                {key: torch.from_numpy(known[chosen]) for key, known in values.known.items()},
            )
            for name, chosen in self.members.items()
            if len(chosen)
        }


@dataclass
class _RowSamples(Samples):
    """Features are shared by row, but labels go by sample: one row may hold several."""

    def labels_of(self, index: Tensor) -> Tensor:
        return self.labels[index]  # type: ignore[index]

    def label_rows(self) -> int:
        return len(self)

    def check(self, task: Task, split: str) -> None:
        if split != "predict":  # its labels are zeros, and the encoding has checked its features
            super().check(task, split)


@rank_zero_only
def announce(message: str) -> None:
    logging.getLogger("lightning.pytorch").info(message)


@functools.lru_cache(16)
def _announce_features(names: tuple[str, ...]) -> None:
    """Once, however many methods are fitted on them."""
    rest = len(names) - NAMED_FEATURES
    announce(f"Features: {', '.join(names[:NAMED_FEATURES])}{f' and {rest:,} more' * (rest > 0)}.")
