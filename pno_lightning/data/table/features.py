"""Columns as numbers for a predictor, by rules that are learned from the training rows alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lightning.pytorch.utilities import rank_zero_warn

from pno_lightning.data.table import cells
from pno_lightning.data.table.sheet import Sheet
from pno_lightning.errors import InputError

MAX_CELLS = 2**30  # rows × encoded features
DATE_FEATURES = 11

Rule = dict[str, Any]  # plain values, for a checkpoint


def learn_rule(
    sheet: Sheet, column: str, training: np.ndarray, categorical: bool, max_categories: int
) -> Rule:
    if not categorical:
        values, unreadable = cells.try_numbers(sheet, column)
        seen = values[training][~np.isnan(values[training])]
        if len(seen) > unreadable[training].sum():
            for row in np.flatnonzero(unreadable)[:1]:
                raise sheet.fault(
                    row,
                    column,
                    f"{sheet.cell(row, column)[:60]!r} is not a finite number like the others. "
                    "Mend it, or list the column under `categorical`.",
                )
            gaps = len(seen) < len(training)
            return {"column": column, "median": float(np.median(seen)), "gaps": gaps}
    text = cells.plain(sheet.text(column)).take(training)
    if not categorical and cells.holds_dates(text):
        return {"column": column, "day_first": cells.dates(sheet, column).day_first}
    counts = pc.value_counts(pc.if_else(cells.is_gap(text), "", text))
    repeated = counts.filter(pc.greater(counts.field("counts"), 1))  # the others teach nothing
    commonest = repeated.take(
        pc.sort_indices(repeated, [("counts", "descending"), ("values", "ascending")])
    )
    return {"column": column, "categories": commonest.field("values")[:max_categories].to_pylist()}


def encode(sheet: Sheet, rules: list[Rule]) -> np.ndarray:
    """`[rows + 1, features]` in float32. The last row is zeros, for padding."""
    widths = list(map(_width, rules))
    if not sum(widths):
        raise InputError(
            f"{sheet.name} has no usable feature: no column without another role holds numbers, "
            "dates or text that repeats. Add one, or name them under `features`."
        )
    if len(sheet) * sum(widths) > MAX_CELLS:
        raise InputError(
            f"{sheet.name}: {len(sheet):,} rows of {sum(widths):,} encoded features are over "
            f"{MAX_CELLS:,} numbers. Lower max_categories, or use fewer features."
        )
    encoded = np.zeros((len(sheet) + 1, sum(widths)), np.float32)
    blocks = np.split(encoded[:-1], np.cumsum(widths)[:-1], axis=1)
    for rule, block in zip(rules, blocks, strict=True):
        if "categories" in rule:
            _mark_categories(sheet, rule, block)
        else:
            for place, values in enumerate(_numeric_columns(sheet, rule)):
                block[:, place] = values
    return encoded


def _width(rule: Rule) -> int:
    if "categories" in rule:
        return len(rule["categories"])
    return 1 + rule["gaps"] if "median" in rule else DATE_FEATURES


def _numeric_columns(sheet: Sheet, rule: Rule) -> Iterator[np.ndarray]:
    column = rule["column"]
    if "median" in rule:
        # Centred first, since float32 would lose small changes in a large number.
        values = cells.numbers(sheet, column) - rule["median"]
        for row in np.flatnonzero(np.abs(values) > 1e18)[:1]:
            raise sheet.fault(row, column, "this is over 1e18 from the median. Mend or rescale it.")
        yield np.nan_to_num(values)
        if rule["gaps"]:
            yield np.isnan(values)
        return
    moments = cells.dates(sheet, column, rule["day_first"]).values
    present, day = ~np.isnat(moments), np.timedelta64(1, "D")
    for period, length in (("D", 1.0), ("Y", 365.25)):
        angle = 2 * np.pi * ((moments - moments.astype(f"datetime64[{period}]")) / day) / length
        yield from (np.nan_to_num(wave(angle)) for wave in (np.sin, np.cos))
    weekday = moments.astype("datetime64[D]").astype(np.int64) % 7
    yield from (present & (weekday == number) for number in range(7))


def _mark_categories(sheet: Sheet, rule: Rule, block: np.ndarray) -> None:
    if not rule["categories"]:
        return
    text = cells.plain(sheet.text(rule["column"]))
    text = pc.if_else(cells.is_gap(text), "", text)
    places = pc.index_in(text, pa.array(rule["categories"])).fill_null(-1).to_numpy()
    rows = np.flatnonzero(places >= 0)
    block[rows, places[rows]] = 1
    if not len(rows):
        rank_zero_warn(
            f"{sheet.name}, column {rule['column']!r}: training saw none of its values, such as "
            f"{text[0].as_py()!r}, so it has no effect. Training had {rule['categories'][:3]}."
        )
