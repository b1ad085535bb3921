"""Dates and times, however they are spelled, on the clock of the place where they were written."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.table.cells import SAMPLE, is_gap, matches, plain
from pno_lightning.data.table.sheet import Sheet, is_text
from pno_lightning.data.table.uniform_dates import uniform_dates

MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
YEAR = r"((?:19|20)\d\d)"
DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
MONTH_AND_NUMBER = rf"^({MONTH})\.?[\s/'-]*(\d\d)$"  # Jan-24: a year, or a day
DATE = rf"{DAY_AND_MONTH}|^\d{{4}}[./-]\d\d?[./-]\d|(^|[\s\d,/-]){MONTH}\.?([\s,/'-].*)?\d\d"
OFFSET = r"(?P<time>:\d\d(?:\.\d+)?) ?(?:utc|gmt)?(?P<offset>z|utc|gmt|[-+]\d\d(?::?\d\d)?)$"
RESPELLINGS = {
    rf"^{WEEKDAY}\b\.?,? ": "",
    r"^(.{6,}?) (?:-|–|to) \S*(?:\d[./-]\d|\d:\d\d [ap]m).*": r"\1",  # a range counts by its start
    r"^(.*:\d\d) ?(?:–| -) \d.*": r"\1",
    r" \(?[cew]es?t\)?$| \(?(?:bst|[ecmp][sd]t)\)?$": "",
    r" \((utc|gmt)\)$": "z",
    rf"^(\d\d?)({MONTH})(\d\d(?:\d\d)?)\b:?": r"\1 \2 \3 ",
    rf"^(0?[1-9]|1[0-2])[./-]{YEAR}$": r"\2-\1-01",
    rf"^{YEAR}[./m-](0?[1-9]|1[0-2])$": r"\1-\2-01",
    rf"^({MONTH})\.?[\s/-]*{YEAR}$": r"1 \1 \2",
    rf"^{YEAR}[\s/-]*({MONTH})$": r"1 \2 \1",
}
SERIAL = r"^(3[7-9]|4\d|5[01])\d{3}([.,]\d+)?$"  # the years 2001 to 2042
REMEDIES = {
    r"[ t]24:00": "is no time of that day. Give each row the time at which it starts, from 00:00, "
    "or give the date as `instance` and the hour as `item`.",
    r"^1\d{9}(\d{3})*(\.\d+)?$": "seems to count from 1970, which doesn't tell the local clock. "
    "Write it as a local time, such as 2024-03-10 14:00.",
    "": "is no date that can be read. Write it like 2024-03-10 or 2024-03-10 14:00, with any "
    "other part in a column of its own, or give its format as `date_format=`.",
}
HOUR = 60  # minutes

Reading = dict[str, Any]  # how training read a column's dates: plain values, for a checkpoint


class Dates(NamedTuple):
    local: np.ndarray  # NaT for a gap
    offsets: np.ndarray  # minutes ahead of UTC; NaN where a cell doesn't say
    reading: Reading

    @property
    def utc(self) -> np.ndarray:
        return self.local - np.nan_to_num(self.offsets).astype("timedelta64[m]")


def holds_dates(sheet: Sheet, text: pa.Array) -> bool:
    sample = text.filter(~is_gap(text))[:SAMPLE]
    dated = matches(_respelled(sample), DATE) | ~np.isnat(_by_format(sheet, sample))
    return 2 * dated.sum() > len(sample)


def dates(sheet: Sheet, column: str, trained: Reading | None = None) -> Dates:
    """Training's reading settles what the cells leave open, and which clock they are put on."""
    given, reading = sheet.column(column), {"day_first": None} | (trained or {})
    text = given if is_text(given) else sheet.text(column)
    day_first = reading["day_first"] if sheet.day_first is None else sheet.day_first
    simple = None if sheet.date_format else uniform_dates(text, day_first)
    if simple and text[0].as_py()[4] != "-":  # the year is last
        reading["day_first"] = day_first
    found = Dates(*simple or _in_any_spelling(sheet, column, reading), reading)
    if np.isnan(offsets := found.offsets).all():
        if not trained:
            reading["offsets"] = []
        return found
    if trained and trained.get("offsets"):
        return _on_trained_clock(sheet, column, found)
    if trained and trained.get("offsets") == []:
        _refuse_utc(sheet, column, found, getattr(given.type, "tz", None))
    zone = getattr(given.type, "tz", None)
    reading["zone"] = zone if zone and zone[0].isalpha() else None  # a bare offset is no zone
    reading["offsets"] = np.unique(offsets[~np.isnan(offsets)]).tolist()
    reading["may_be_british"] = _agrees_with_london(found)
    return found


def _in_any_spelling(sheet: Sheet, column: str, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """Each row's local time and offset. What the cells settle is added to `reading`."""
    import pandas as pd

    encoded = sheet.text(column).dictionary_encode()
    given, codes = plain(encoded.dictionary), encoded.indices.to_numpy()
    _refuse_half_converted(sheet, column, given, codes)
    local = _by_format(sheet, given)
    if not np.isnat(local).any():
        return local[codes], np.full(len(codes), np.nan)
    local = np.where(np.isnat(local), from_serials(given), local)
    text = _respelled(pc.if_else(np.isnat(local), given, ""))
    offsets = _offsets(text)
    text = pc.replace_substring_regex(text, OFFSET, r"\1")
    text = _with_years(sheet, column, text, codes, reading)
    text = _with_year_first(sheet, column, text, codes, reading)
    spelled = pc.utf8_upper(text).to_pandas()
    # The lenient parser would swap a month above 12 with its day.
    lenient = matches(text, DATE) & ~matches(text, r"^\d{4}-(1[3-9]|[2-9]\d)")
    for form, allowed in (("ISO8601", True), ("mixed", lenient)):
        if (left := np.isnat(local) & allowed).any():
            parsed = pd.to_datetime(spelled[left], format=form, errors="coerce", utc=True)
            local[left] = parsed.dt.tz_localize(None).to_numpy("datetime64[us]")
    if (unread := np.isnat(local) & ~is_gap(given)).any():
        for pattern, remedy in REMEDIES.items():
            sheet.refuse((unread & matches(given, pattern))[codes], column, remedy)
    return local[codes], offsets[codes]


def _refuse_half_converted(sheet: Sheet, column: str, text: pa.Array, codes: np.ndarray) -> None:
    """A spreadsheet of another country swaps day and month where it can, and leaves the rest."""
    left = text.filter(matches(text, DAY_AND_MONTH))
    if not len(left) or not matches(left, r"^(\d+[./-])?(1[3-9]|[23]\d)[./-]").all():
        return
    converted = matches(text, r"^\d{4}-\d\d-\d\d")
    found = text.filter(converted).to_pylist()
    if len({cell[5:7] for cell in found}) > 1 and all(cell[8:10] <= "12" for cell in found):
        cause = (
            f"is a date, but those past the 12th, such as {left[0].as_py()!r}, are text, so a "
            "spreadsheet may have swapped its day and month. Use the file from before it was "
            "opened there, or import the column as text."
        )
        sheet.refuse(converted[codes], column, cause)


def _respelled(text: pa.Array) -> pa.Array:
    for pattern, replacement in RESPELLINGS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.utf8_trim_whitespace(text)


def _by_format(sheet: Sheet, text: pa.Array) -> np.ndarray:
    import pandas as pd

    if sheet.date_format is None:
        return np.full(len(text), np.datetime64("NaT", "us"))
    spelled = pc.utf8_upper(text).to_pandas()
    parsed = pd.to_datetime(spelled, format=sheet.date_format, errors="coerce")
    return parsed.to_numpy("datetime64[us]", copy=True)


def from_serials(text: pa.Array) -> np.ndarray:
    """A spreadsheet's count of days, which it shows where a date has lost its format."""
    serials = pc.if_else(matches(text, SERIAL), pc.replace_substring(text, ",", "."), None)
    seconds = (serials.cast(pa.float64()).to_numpy(zero_copy_only=False) * 86400).round()
    return np.datetime64("1899-12-30", "us") + seconds.astype("timedelta64[s]")


def _offsets(text: pa.Array) -> np.ndarray:
    def minutes(offset: str) -> float:
        digits = re.sub(r"\D", "", offset).ljust(4, "0")
        ahead = HOUR * int(digits[:2]) + int(digits[2:])
        return np.nan if not offset else -ahead if offset[0] == "-" else ahead

    found = pc.struct_field(pc.extract_regex(text, OFFSET), "offset")
    encoded = found.fill_null("").dictionary_encode()
    return np.array(list(map(minutes, encoded.dictionary.to_pylist())), float)[encoded.indices]


def _with_years(
    sheet: Sheet, column: str, text: pa.Array, codes: np.ndarray, reading: Reading
) -> pa.Array:
    """`Jan-24` is a month where the cells follow each other as months do, and not as days."""
    short = matches(text, MONTH_AND_NUMBER)
    if short.any() and "months" not in reading:
        parts = [re.findall(MONTH_AND_NUMBER, cell)[0] for cell in text.filter(short).to_pylist()]
        month, number = np.array([(MONTHS.index(name[:3]), int(n)) for name, n in parts]).T
        as_months, as_days = (
            len(parts) / (np.ptp(steps) + 1) for steps in (12 * number + month, 31 * month + number)
        )
        reading["months"] = bool(number.max() > 31 or as_months > max(0.3, as_days))
    if reading.get("months"):
        return pc.replace_substring_regex(text, MONTH_AND_NUMBER, r"1 \1 \2")
    yearless = short | matches(text, rf"^\d\d?\.?[\s/-]*{MONTH}\.?$")
    cause = (
        "has no clear year, so its place in time is unknown. Write the year in full, or give the "
        'format, such as `date_format="%b-%y"`.'
    )
    sheet.refuse(yearless[codes], column, cause)
    return text


def _with_year_first(
    sheet: Sheet, column: str, text: pa.Array, codes: np.ndarray, reading: Reading
) -> pa.Array:
    if not (short := matches(text, DAY_AND_MONTH)).any():
        return text
    day_leads, month_leads = (
        (matches(text, rf"^{before}(1[3-9]|[23]\d)[./-]") & short).any()
        for before in ("", r"\d+[./-]")
    )
    if sheet.day_first is not None:
        reading["day_first"] = sheet.day_first
    elif day_leads or month_leads or matches(text, r"^\d+\.\d+\.").any():
        reading["day_first"] = not month_leads
    if reading["day_first"] is None:
        cause = "may start with its day or its month. Give `day_first=True` or `day_first=False`."
        sheet.refuse(short[codes], column, cause)
    text = pc.replace_substring_regex(text, r"^(\d\d?[./-]\d\d?[./-])([7-9]\d)\b", r"\119\2")
    text = pc.replace_substring_regex(text, r"^(\d\d?[./-]\d\d?[./-])(\d\d)\b", r"\120\2")
    order = r"\3-\2-\1" if reading["day_first"] else r"\3-\1-\2"
    return pc.replace_substring_regex(text, DAY_AND_MONTH, order)


def _refuse_utc(sheet: Sheet, column: str, found: Dates, zone: str | None) -> None:
    """Times with no zone are mostly local ones, and nothing tells how far those are from UTC."""
    is_named_place = zone and not re.match(r"(?i)(etc/)?(utc|gmt|z|[-+])", zone)
    if not (is_named_place or np.nan_to_num(found.offsets).any()):
        timed = found.local != found.local.astype("datetime64[D]")
        cause = (
            "is in UTC, but the times that the model learns from name no zone. Write it on their "
            "clock, with no zone."
        )
        sheet.refuse((found.offsets == 0) & timed, column, cause)


def _on_trained_clock(sheet: Sheet, column: str, found: Dates) -> Dates:
    """An offset that training never saw is a change of the clocks, or else another zone."""
    reading, zoned = found.reading, ~np.isnan(found.offsets)
    trained, zone = np.array(reading["offsets"]), reading["zone"]
    if zone is None:
        new = zoned & ~np.isin(found.offsets, trained)
        if not new.any():
            return found
        offsets = np.union1d(trained, found.offsets[new])
        # Only the British clock changes between UTC and another offset.
        british = reading["may_be_british"] and _agrees_with_london(found)
        if np.ptp(offsets) <= HOUR and (british or 0 not in offsets):
            return found
        if trained.any():
            hours = " and ".join(f"UTC{offset / HOUR:+g}" for offset in trained)
            cause = f"is in another time zone than training's {hours}. Write it in local time."
            sheet.refuse(new, column, cause)
    local = np.where(zoned, _in_zone(found.utc, zone or "UTC"), found.local)
    offsets = np.where(zoned, (local - found.utc) / np.timedelta64(1, "m"), np.nan)
    return Dates(local, offsets, reading)


def _in_zone(utc: np.ndarray, zone: str) -> np.ndarray:
    import pandas as pd

    return pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()


def _agrees_with_london(found: Dates) -> bool:
    zoned = ~np.isnan(found.offsets)
    return bool((_in_zone(found.utc[zoned], "Europe/London") == found.local[zoned]).all())
