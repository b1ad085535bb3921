"""Columns as numbers for a predictor, by rules that are learned from the training rows alone."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.compact import CompactPool
from pno_lightning.data.table import cells
from pno_lightning.data.table.dates import (
    MONTH_AND_NUMBER,
    SERIAL,
    dates,
    from_serials,
    holds_dates,
)
from pno_lightning.data.table.extremes import absurd, isolated
from pno_lightning.data.table.instances import Instances
from pno_lightning.data.table.periods import DAY
from pno_lightning.data.table.sheet import Sheet, first, plain_header
from pno_lightning.errors import InputError, suggest

MAX_CELLS = 2**30  # rows × encoded features
DATE_FEATURES = 11
MAX_NOTES = 10
ENOUGH = 20  # cells, to rule a kind of column out

Rule = dict[str, Any]  # plain values, for a checkpoint


def learn_rules(
    instances: Instances, sheet: Sheet, columns: dict[str, bool], training: np.ndarray, most: int
) -> list[Rule]:
    """`columns` says of each whether its numbers are labels, and `most` limits the categories."""
    rules = [
        _date_rule(sheet, column)
        if not labelled and _holds_serials(instances, sheet, column)
        else _rule(sheet, column, training, labelled, most)
        for column, labelled in columns.items()
    ]
    if instances.periods and len(np.unique(instances.periods.slots % DAY)) > 2:
        for rule in rules:  # a day's peaks are too sharp for one wave
            if "local" in rule and sheet.find(rule["column"]) == sheet.find(
                instances.periods.column
            ):
                rule["hours"] = 24
    # No weight can be learned for a column that never varies, so a change must have no effect.
    varied = [
        {"column": rule["column"], "categories": []} if rule.pop("constant", False) else rule
        for rule in rules
    ]
    return varied if any(map(width, varied)) else rules


def _holds_serials(instances: Instances, sheet: Sheet, column: str) -> bool:
    """A spreadsheet's counts of days pass for dates only within a year of the instance's own."""
    if not cells.matches(sheet.text(column, ENOUGH), f"{SERIAL}|^$").all():
        return False
    moments = from_serials(sheet.text(column))
    for name, keys in zip(instances.columns, instances.keys, strict=True):
        dated = name in instances.readings
        own = (
            np.array(keys.names.to_pylist(), "datetime64[us]")
            if dated
            else from_serials(keys.names)
        )
        if (np.abs(moments - own[keys.codes]) < np.timedelta64(366, "D")).mean() > 0.9:
            return True
    return False


def _date_rule(sheet: Sheet, column: str) -> Rule:
    return {"column": column, "local": True, **dates(sheet, column).reading}


def _rule(sheet: Sheet, column: str, training: np.ndarray, labelled: bool, most: int) -> Rule:
    if not labelled:
        values, unreadable, unit, _ = cells.try_numbers(sheet, column)
        values = values[training]
        seen = values[~np.isnan(values) & ~isolated(values)]
        if len(seen) > unreadable[training].sum():
            cause = "is not a finite number like the others. Mend it, or list the column under "
            sheet.refuse(unreadable, column, cause + "`categorical`.")
            return {
                "column": column,
                "median": float(np.median(seen)),
                "gaps": len(seen) < len(training),
                "range": [float(seen.min()), float(seen.max())],
                "different": len(np.unique(seen)),
                "unit": unit,
                "constant": len(seen) == len(training) and seen.min() == seen.max(),
            }
    spelled = sheet.text(column).take(training)
    if not labelled and _are_dates(sheet, cells.plain(spelled)):
        return _date_rule(sheet, column)
    counts = pc.value_counts(_category_names(spelled))
    repeated = counts.filter(pc.greater(counts.field("counts"), 1))  # the others teach nothing
    commonest = repeated.take(
        pc.sort_indices(repeated, [("counts", "descending"), ("values", "ascending")])
    )
    categories = commonest.field("values")[:most].to_pylist()
    return {"column": column, "categories": categories, "constant": len(counts) == 1}


def _are_dates(sheet: Sheet, text: pa.Array) -> bool:
    doubtful = not sheet.date_format and cells.matches(text[: cells.SAMPLE], MONTH_AND_NUMBER).any()
    return not doubtful and holds_dates(sheet, text)


def _category_names(text: pa.Array) -> pa.Array:
    encoded = text.dictionary_encode()
    names = cells.truths_as_digits(cells.canonical(encoded.dictionary))
    return pc.if_else(cells.is_gap(names), "", names).take(encoded.indices)


def width(rule: Rule) -> int:
    if "categories" in rule:
        return len(rule["categories"])
    return 1 + rule["gaps"] if "median" in rule else DATE_FEATURES + rule.get("hours", 0)


def feature_place(rules: list[Rule], column: str) -> tuple[int, float]:
    """Where a column of numbers stands among the features, and the median that it was less."""
    place = 0
    for rule in rules:
        if plain_header(rule["column"]) == plain_header(column) and "median" in rule:
            return place, rule["median"]
        place += width(rule)
    hint = suggest(column, [rule["column"] for rule in rules if "median" in rule])
    raise InputError(
        f"{column!r} is not among the table's features of varying numbers. {hint} To use another "
        "column, name it as the table's `forecast`."
    )


@dataclass
class Encoding:
    """The features of a sheet, and how they depart from what training saw.

    Args:
        watched: The rows whose departures are counted.
    """

    sheet: Sheet
    rules: list[Rule]
    watched: np.ndarray
    notes: list[str] = field(default_factory=list)
    blank: dict[str, np.ndarray] = field(default_factory=dict)  # the columns with gaps, by row
    absurd: dict[str, np.ndarray] = field(default_factory=dict)  # those with numbers read as gaps

    def __post_init__(self) -> None:
        sheet, widths = self.sheet, list(map(width, self.rules))
        if not sum(widths):
            unread = "".join(
                f" {rule['column']!r} has text such as {sheet.cell(0, rule['column'])[:30]!r}: "
                "if that is an amount, write it as a plain number."
                for rule in self.rules[:3]
            )
            raise InputError(
                f"{sheet.name} has no usable feature: no column without another role holds "
                "numbers, dates or text that repeats. Add one, or name them under `features`."
                + unread
            )
        if len(sheet) * sum(widths) > MAX_CELLS:
            raise InputError(
                f"{sheet.name}: {len(sheet):,} rows of {sum(widths):,} encoded features are over "
                f"{MAX_CELLS:,} numbers. Lower max_categories, or use fewer features."
            )
        self._out_of_range: list[str] = []
        pool = CompactPool(len(sheet))  # its last row stays zero, for padding
        for rule in filter(width, self.rules):
            if "categories" in rule:
                pool.add_categories(self._categories(rule), width(rule))
            elif "median" in rule:
                for values in self._amounts(rule):
                    pool.add_numbers(values)
            else:
                self._add_calendar(rule, pool)
        self.features = pool.finished()
        self.notes += self._out_of_range  # the commonest and least urgent
        if (more := len(self.notes) - MAX_NOTES) > 0:
            self.notes[MAX_NOTES:] = [f"And {more:,} more such notes."]

    def _amounts(self, rule: Rule) -> Iterator[np.ndarray]:
        column, median = rule["column"], rule["median"]
        values = cells.numbers(self.sheet, column, rule.get("unit", ""))
        low, high = rule.get("range", (-np.inf, np.inf))
        if not low <= values.min() <= values.max() <= high:  # which no gap passes either
            self._note_blanks(column, np.isnan(values), not rule["gaps"], "took the median")
            values = self._within_reach(rule, values, low, high)
        # Centred first, since float32 would lose small changes in a large number.
        values = values - median
        cause = "is over 1e18 from the median. Mend or rescale it."
        self.sheet.refuse(np.abs(values) > 1e18, column, cause)
        gaps = np.isnan(values)
        values[gaps] = 0
        yield values
        if rule["gaps"]:
            yield gaps

    def _within_reach(self, rule: Rule, values: np.ndarray, low: float, high: float) -> np.ndarray:
        """With gaps for the numbers that are far outside training's range."""
        column, median = rule["column"], rule["median"]
        far = absurd(values, median, max(high - median, median - low) or np.inf)
        span = f"training's range of {low:g} to {high:g}"
        if far.any():
            self.absurd[column], values = far, np.where(far, np.nan, values)
            self.notes += self._count(
                column, far, f"so far outside {span} that they were read as gaps"
            )
        self._out_of_range += self._count(
            column, self.watched & ((values < low) | (values > high)), f"outside {span}"
        )
        return values

    def _add_calendar(self, rule: Rule, pool: CompactPool) -> None:
        found = dates(self.sheet, rule["column"], rule)
        moments = found.local if rule.get("local") else found.utc
        present, day = ~np.isnat(moments), np.timedelta64(1, "D")
        self._note_blanks(rule["column"], ~present, True, "have no effect")
        for period, length in (("D", 1.0), ("Y", 365.25)):
            angle = 2 * np.pi * ((moments - moments.astype(f"datetime64[{period}]")) / day) / length
            for wave in (np.sin, np.cos):
                pool.add_numbers(np.where(present, wave(angle), 0))
        for unit, count in (("D", 7), ("h", rule.get("hours", 0))):  # the weekday and the hour
            if count:
                codes = moments.astype(f"datetime64[{unit}]").astype(np.int64) % count
                pool.add_categories(np.where(present, codes, -1), count)

    def _categories(self, rule: Rule) -> np.ndarray:
        """Each row's place among the rule's, or -1."""
        column, categories = rule["column"], pa.array(rule["categories"], pa.string())
        encoded = self.sheet.text(column).dictionary_encode()
        # The very spelling comes first, for a model that told `007` from `7`.
        names = pc.utf8_lower(encoded.dictionary)
        places, codes = pc.index_in(names, categories), encoded.indices.to_numpy()
        if places.null_count:
            names = _category_names(encoded.dictionary)
            places = pc.coalesce(places, pc.index_in(names, _category_names(categories)))
            places = places.fill_null(-1)
        places, blank = places.to_numpy()[codes], cells.is_gap(names)[codes]
        self._note_blanks(column, blank, "" not in rule["categories"], "have no effect")
        new = self.watched & (places < 0) & ~blank
        self.notes += self._count(
            column, new, "of a category that is new or was rare, which has no effect"
        )
        return places

    def _note_blanks(self, column: str, blank: np.ndarray, unusual: bool, outcome: str) -> None:
        if blank.any():
            self.blank[column] = blank
            if count := unusual * (blank & self.watched).sum():
                self.notes.append(f"Column {column!r}: {count:,} gap(s) {outcome}.")

    def _count(self, column: str, flagged: np.ndarray, what: str) -> list[str]:
        if (row := first(flagged)) is None:
            return []
        example = f"{self.sheet.cell(row, column)[:30]!r} in row {self.sheet.rows[row]}"
        return [f"Column {column!r}: {flagged.sum():,} value(s) {what}. The first is {example}."]
