"""The order in time of instances' names, so that no model is trained on the future."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pno_lightning.data.table import cells
from pno_lightning.data.table.dates import (
    MONTH,
    MONTHS,
    SERIAL,
    WEEKDAY,
    YEAR,
    Reading,
    dates,
    holds_dates,
)
from pno_lightning.data.table.sheet import Sheet, first, plain_header

WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
SCALES = ["year", "quarter", "month", "week", "day", "hour"]  # a date counts as a year
YEAR_LAST = rf"^(\D*)(\d\d?)(\D*?)[\s/'.-]*{YEAR}$|^(q?)([1-4])(q|[\s/'-])[\s'-]*(\d\d)$"
ADVICE = (
    "Give its format, such as --data.date_format %d%m%Y, or write it as a date. Where instances "
    "don't follow each other in time, give --data.split_by random."
)


class Naming(NamedTuple):
    """One of the columns that name an instance."""

    keys: cells.Keys
    times: np.ndarray  # each row's rank in time, as far as this column tells
    scale: str | None  # which part of a date it is, if any
    reading: Reading | None = None


def naming(sheet: Sheet, column: str, order_matters: bool, trained: Reading | None) -> Naming:
    keys = cells.keys(sheet, column)
    were_dates = trained and cells.matches(keys.names, SERIAL).all()
    if not (were_dates or holds_dates(sheet, keys.names)) or _are_decimals(keys.names):
        ranks, scale = _ranks(sheet, column, keys, order_matters)
        return Naming(keys, ranks[keys.codes], scale)
    reading = dict(trained or {})
    if not order_matters:  # then any reading tells the instances apart
        reading = {"months": True} | reading | {"day_first": reading.get("day_first") is not False}
    found = dates(sheet, column, reading)
    sheet.refuse(np.isnat(found.local), column, "is no date, but must name the row's instance.")
    # A day stays one instance when the clocks change, but the hour that repeats is two.
    _, rows, codes = np.unique(found.utc, return_index=True, return_inverse=True)
    names = pa.array(np.datetime_as_string(found.local[rows]))
    return Naming(cells.Keys(codes, names), codes, "year", found.reading)


def in_time(columns: list[Naming]) -> np.ndarray:
    """Each row's rank. Beside a year or a date, the larger parts of time count most."""
    timed = [place for place, column in enumerate(columns) if column.scale]
    if any(column.scale == "year" for column in columns):
        by_scale = iter([c for scale in SCALES for c in columns if c.scale == scale])
        columns = [next(by_scale) if column.scale else column for column in columns]
        # Of unknown columns before it, a month has fewer values than a day.
        before = sorted(columns[: timed[0]], key=lambda column: len(column.keys.names))
        columns = columns[timed[0] :] + before
    return cells.joint_codes([column.times for column in columns])


def _are_decimals(names: pa.Array) -> bool:
    """Such as 2024.5 for the middle of a year. Months would go on to 2024.11 and 2024.12."""
    return bool(cells.matches(names, r"^\d{4}(\.\d)?$").all())


def _ranks(
    sheet: Sheet, column: str, keys: cells.Keys, order_matters: bool
) -> tuple[np.ndarray, str | None]:
    """Each name's rank in time, and the part of a date that the column holds."""
    names = keys.names.to_pylist()
    for pattern, order, scale in ((MONTH, MONTHS, "month"), (WEEKDAY, WEEKDAYS, "day")):
        if cells.matches(keys.names, rf"^{pattern}\.?$").all():
            return np.array([order.index(name[:3]) for name in names]), scale
    if cells.matches(keys.names, YEAR_LAST).all():  # Q1 2024, or week 3/2024
        year_first = [re.sub(YEAR_LAST, r"\4\8 \2\6", name) for name in names]
        return cells.natural_order(pa.array(year_first)).argsort(), "year"
    if order_matters and (doubtful := first(_in_doubt(keys.names))) is not None:
        sheet.refuse(keys.codes == doubtful, column, f"has no clear place in time. {ADVICE}")
    header = plain_header(column)
    is_year = header in ("year", "yr") or cells.matches(keys.names, rf"^{YEAR}$").all()
    named = next((scale for scale in SCALES[1:] if header.startswith(scale)), None)
    return np.arange(len(names)), "year" if is_year else named


def _in_doubt(names: pa.Array) -> np.ndarray:
    """The names that seem to tell a time, which their alphabetical order would get wrong."""
    months = np.array([cells.matches(names, rf"(^|\PL){month}") for month in MONTHS])
    few_words = len({re.sub(r"\d", "", name) for name in names.to_pylist()}) <= 12
    if few_words and months.any(axis=1).sum() >= 4:  # months in another language
        return months.sum(axis=0) > 0
    year_first = cells.matches(names, rf"^\D*{YEAR}")
    patterns = {re.sub(r"\d+", "0", name) for name in names.to_pylist()}
    doubtful = (
        cells.matches(names, rf"(^|\D){YEAR}(\D|$)") & ~(year_first & (len(patterns) == 1)),
        cells.matches(names, r"^(0?[1-9]|1[0-2])[/-]\d\d$|^\d\d?/\d\d?$"),
        cells.matches(names, rf"^[0-3]?\d[0-3]\d{YEAR}$")
        & ~cells.matches(names, rf"^{YEAR}[01]\d[0-3]\d$").all(),
    )
    return next((found for found in doubtful if found.all()), np.zeros(len(names), bool))
