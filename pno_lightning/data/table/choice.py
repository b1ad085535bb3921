"""Which of a table's columns are features, and that none gives the outcome away."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pno_lightning.data.table import cells
from pno_lightning.data.table.extremes import isolated
from pno_lightning.data.table.features import Rule
from pno_lightning.data.table.layout import Layout
from pno_lightning.data.table.sheet import Sheet, plain_header
from pno_lightning.errors import InputError

ITEM = "(item)"  # the feature that tells the problem's own items apart
ENOUGH_FOR_A_COPY = 100  # different numbers
AS_GOOD_AS_ONE = 1 - 1e-6  # a correlation, which rounding keeps below 1


@dataclass
class FeatureChoice:
    """The features that a `Table`'s settings ask for."""

    table: Any

    def own_forecast(self) -> list[str]:
        """The forecast's columns that are in the file, and not derived."""
        derived = set(map(plain_header, self.table.series.names))
        return [column for column in self.table.forecast if plain_header(column) not in derived]

    def _with_forecast(self, columns: list[str]) -> list[str]:
        listed = set(map(plain_header, columns))
        return [*columns, *(c for c in self.own_forecast() if plain_header(c) not in listed)]

    def with_items(self, sheet: Sheet, layout: Layout, trained: list[Rule] | None) -> Sheet:
        """By default, items are told apart where they are the problem's, such as its products."""
        table = self.table
        if trained or table.features is not None:
            wanted = ITEM in ([rule["column"] for rule in trained] if trained else table.features)
        else:
            labelled = set(map(plain_header, table.categorical))
            have_one = all(plain_header(column) in labelled for column in layout.items.series)
            wanted = layout.has_own_items and not (have_one or table.parameters.shares_features)
        if not wanted:
            return sheet
        labels, codes = layout.item_labels()  # as the problem spells them, whatever the file does
        return sheet.with_columns({ITEM: np.array(labels or [""], object).take(codes, mode="clip")})

    def columns(self, sheet: Sheet) -> dict[str, bool]:
        """Each feature, and whether its numbers are labels."""
        table, series = self.table, self.table.series
        labelled = set(map(sheet.find, table.categorical))
        targets = set(map(sheet.find, table.parameters.targets))
        columns = table.features
        if columns is None:
            taken = {*map(sheet.find, [*table.roles, *series.looked_back])} - labelled
            taken -= {sheet.find(table.time)} if table.time else set()
            columns = [
                header.strip()
                for place, header in enumerate(sheet.headers)
                if place not in taken and place not in targets and header.strip()
            ]
        columns = self._with_forecast(columns)
        for column in [*columns, *series.relative]:
            if sheet.find(column) in targets:
                raise InputError(f"{column!r} is to be predicted, so it can't be a feature too.")
        listed = set(map(plain_header, columns))
        columns = [*columns, *(name for name in series.names if plain_header(name) not in listed)]
        return {column: column == ITEM or sheet.find(column) in labelled for column in columns}

    def refuse_others(self, rules: list[Rule]) -> None:
        """Where features are listed, they must be those that the rules are for."""
        if self.table.features is None:
            return
        derived = {*self.table.series.names, ITEM}
        fitted = [rule["column"] for rule in rules if rule["column"] not in derived]
        given = [column for column in self.table.features if column not in derived]
        if fitted not in (given, self._with_forecast(given)):
            raise InputError(f"the model was trained on the features {fitted}: keep them.")

    def leaks(self, sheet: Sheet, rules: list[Rule], training: np.ndarray) -> Iterator[str]:
        """A message for each column of the file that is a target in another unit."""
        own = [rule for rule in rules if rule["column"] in sheet]
        varied = [rule["column"] for rule in own if rule.get("different", 0) >= ENOUGH_FOR_A_COPY]
        if not varied or len(own) < 2:  # the only feature was surely meant
            return
        rows, targets = (
            training[:: len(training) // cells.SAMPLE + 1],
            self.table.parameters.targets,
        )
        outcomes = {target: cells.try_numbers(sheet, target).values[rows] for target in targets}
        for column in varied:
            values = cells.try_numbers(sheet, column).values[rows]
            for target, outcome in outcomes.items():
                if _are_in_line(values, outcome):
                    yield (
                        f"{sheet.name}: {column!r} is {target!r} itself, but for its scale and "
                        "zero, so it gives the outcome away. Remove it, or list the columns "
                        "that are known when deciding under `features`."
                    )


def _are_in_line(one: np.ndarray, other: np.ndarray) -> bool:
    usual = ~(np.isnan(one + other) | isolated(one) | isolated(other))  # a huge row would decide
    pairs = np.stack([one, other])[:, usual]
    if usual.sum() < ENOUGH_FOR_A_COPY or not np.ptp(pairs, axis=1).all():
        return False
    return bool(abs(np.corrcoef(pairs)[0, 1]) > AS_GOOD_AS_ONE)
