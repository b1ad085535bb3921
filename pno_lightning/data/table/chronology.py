"""The order in time of instances' names, so that no model is trained on the future."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.table import cells, witness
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
from pno_lightning.errors import InputError

WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
# The parts of time, by how much they count, with the headers that name them.
SCALES = {
    "date": None,
    "stamp": r"(.*_)?(date|time_?stamp|date_?time)",  # no date to us, but it rises with time
    "year": r"(.*_)?(year|yr|fy|season)",
    "quarter": r"quarter.*|qtr",
    "month": r"month.*",
    "week": r"week(?!_?day).*|wk",
    "day": r"day.*|week_?day",
    "hour": r"hour.*",
}
# The year first, as in 2023-W40 and 20231002, or seconds since 1970.
STAMP = rf"^\D*{YEAR}\D+\d|^{YEAR}[0-5]\d([0-3]\d\d*)?$|^1\d{{9}}(\d{{3}})*$"
WEEKS = 53  # in a year; a count that goes further doesn't start again
A_YEAR = {"week": (52, 3), "month": (12, 1)}  # its last part, and a step that skips nothing
SHORT_DATE = r"^(0?[1-9]|[12]\d|3[01])(0[1-9]|[12]\d|3[01])(\d\d)$"
YEAR_LAST = rf"^(\D*)(\d\d?)(\D*?)[\s/'.-]*{YEAR}$|^(q?)([1-4])(q|[\s/'-])[\s'-]*(\d\d)$"
OTHERWISE = (
    "Or mark the splits in a `split` column. Where instances don't follow each other in time, "
    'give `split_by="random"`.'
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
    return Naming(cells.Keys(codes, names), codes, "date", found.reading)


def in_time(columns: list[Naming]) -> np.ndarray:
    """Each row's rank. Time counts before anything else, and its larger parts most."""
    if timed := [place for place, column in enumerate(columns) if column.scale]:
        by_scale = iter([c for scale in SCALES for c in columns if c.scale == scale])
        columns = [next(by_scale) if column.scale else column for column in columns]
        # Of unknown columns before it, a month has fewer values than a day.
        before = sorted(columns[: timed[0]], key=lambda column: len(column.keys.names))
        columns = columns[timed[0] :] + before
    return cells.joint_codes([column.times for column in columns])


def require_clear_order(sheet: Sheet, namings: dict[str, Naming], rows: np.ndarray) -> None:
    """Where no column has a year, hold the order against `rows`, each instance's first."""
    varied = {name: each for name, each in namings.items() if len(each.keys.names) > 1}
    if not varied or any(each.scale in ("date", "stamp", "year") for each in varied.values()):
        return
    (name, leading), *others = varied.items()
    listed = in_time(list(varied.values()))[rows]
    timed = [other for other, each in others if each.scale]
    if leading.scale and len(leading.keys.names) <= WEEKS and witness.wraps(listed):
        raise InputError(
            f"{sheet.name}: the rows start again from a lower {name!r}, so their order in time is "
            f"not clear. Add the year to `instance`, or sort the rows. {OTHERWISE}"
        )
    if _straddles_new_year(leading) and not witness.is_monotone(witness.as_listed(leading.times)):
        raise InputError(
            f"{sheet.name}: {name!r} has the year's start and its end but skips a part between, so "
            f"it may run into a new year. Add the year to `instance`. {OTHERWISE}"
        )
    if leading.scale:
        return
    if timed and cells.matches(leading.keys.names, r"\d").all():
        rivals = timed
    elif timed or witness.is_monotone(listed) or len(rows) < 2 * witness.FEWEST_INSTANCES:
        rivals = []
    else:
        rivals = [other for other, each in others if witness.is_monotone(each.times[rows])]
    if rivals:
        raise InputError(
            f"{sheet.name}: it is not clear whether {name!r} or {rivals[0]!r} counts most in time. "
            f"If {name!r} is no time, list it last under `instance`. If it is, call the column "
            f"year, season, month or week. {OTHERWISE}"
        )


def _straddles_new_year(column: Naming) -> bool:
    """As the weeks from 40 to 52 and from 1 to 10 do."""
    if column.scale not in A_YEAR:
        return False
    found = [re.findall(r"\d+", name) for name in column.keys.names.to_pylist()]
    numbers = np.unique([int(each[-1]) for each in found] if all(found) else column.times + 1)
    last, slack = A_YEAR[column.scale]
    has_both_ends = numbers[0] <= slack and last - slack < numbers[-1] <= last + 1
    return bool(has_both_ends and np.diff(numbers).max() > slack)


def _are_decimals(names: pa.Array) -> bool:
    """Such as 2024.5 for the middle of a year. Months would go on to 2024.11 and 2024.12."""
    return bool(cells.matches(names, r"^\d{4}(\.\d)?$").all())


def _ranks(
    sheet: Sheet, column: str, keys: cells.Keys, order_matters: bool
) -> tuple[np.ndarray, str | None]:
    """Each name's rank in time, and the part of a date that the column holds."""
    names = keys.names.to_pylist()
    for pattern, order, part in ((MONTH, MONTHS, "month"), (WEEKDAY, WEEKDAYS, "day")):
        if cells.matches(keys.names, rf"^{pattern}\.?$").all():
            return np.array([order.index(name[:3]) for name in names]), part
    if cells.matches(keys.names, YEAR_LAST).all():  # Q1 2024, or week 3/2024
        year_first = [re.sub(YEAR_LAST, r"\4\8 \2\6", name) for name in names]
        return cells.natural_order(pa.array(year_first)).argsort(), "stamp"
    is_stamp = cells.matches(keys.names, STAMP).all()
    if order_matters:
        doubtful = _in_doubt(keys.names) | (not is_stamp and _may_end_in_the_year(keys))
        if (code := first(doubtful)) is not None:
            example = ", such as %d%m%Y" * bool(re.fullmatch(r"\d{7,8}", names[code]))
            cause = (
                "has no clear place in time. Write it as a date or with the full year first, or "
                f"give its format as `date_format=`{example}. {OTHERWISE}"
            )
            sheet.refuse(keys.codes == code, column, cause)
    header = plain_header(column)
    scale = next((s for s, words in SCALES.items() if words and re.fullmatch(words, header)), None)
    if cells.matches(keys.names, rf"^{YEAR}$|^fy ?\d+$").all() and scale in (None, "stamp"):
        scale = "year"
    if cells.matches(keys.names, r"^(w|wk|kw|week) ?\d+$").all():
        scale = "week"
    return np.arange(len(names)), "stamp" if is_stamp else scale


def _may_end_in_the_year(keys: cells.Keys) -> bool:
    """Whether the last of several numbers may count most, and the rows don't show otherwise."""
    names = keys.names
    if cells.matches(names, SHORT_DATE).all():
        names = pc.replace_substring_regex(names, SHORT_DATE, r"\1-\2-\3")
    if not cells.matches(names, r"\d\D+\d").all() or cells.matches(names, cells.TIME).all():
        return False
    numbers = witness.varying_numbers(names.to_pylist()) or []
    if len(numbers) < 2 or witness.is_monotone(listed := witness.as_listed(keys.codes)):
        return False
    leading, last = (np.array(each, float) for each in (numbers[0], numbers[-1]))
    short_year = leading.max() <= WEEKS and all(len(number) == 2 for number in numbers[-1])
    return short_year or witness.is_monotone(last[listed])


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
