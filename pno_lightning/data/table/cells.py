"""What a column's cells mean as numbers or as names, however they are spelled."""

import contextlib
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.table import units
from pno_lightning.data.table.sheet import Sheet, is_text, trimmed

GAPS = ["", "?", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat"]
NOTATIONS = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?$"
    for mark, group in (".,", ",.")
}
DECORATIONS = {
    r"^(?:'|=\")|\"$": "",  # how exports keep a spreadsheet from reformatting a number
    rf"(?i)^([-(]?)(?:{units.CURRENCIES}) ?": r"\1",
    r"\s*[€$£¥%]\s*": "",
    "[−–]": "-",
    r"^\((.*)\)$": r"-\1",
    r"^(\d.*)-$": r"-\1",
    r"[ '’\x{a0}\x{202f}](\d{3})\b": r"\1",
}
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
MULTIPLES = ["k", "m", "mn", "mio", "million", "b", "bn"]
SAMPLE = 2000  # cells that usually settle how a column is written
WITH_UNIT = (
    r"^(?P<number>[-+−–(]?[\d.,'’ ]*\d\)?)(?P<space>\s*)"
    r"(?P<unit>[ck]?m[23]|[\pL°℃€$£¥][\pL°/²³·]*)$"
)
CLOCK = r"^(?P<h>\d\d?):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d)(?:\.\d+)?)? ?(?P<half>[ap]m)?(?: ?[-–] ?\d\d?:.*)?$"  # noqa: E501
FULL_HOUR = r"^(\d\d?) ?([ap]m)$"
DURATION = r"^(?:(?P<d>\d+) days?,? )?(?P<h>\d+)(?:h ?|:)(?P<m>[0-5]?\d)(?:m|min|:(?P<s>[0-5]\d)(?:\.\d+)?)$"  # noqa: E501
TIME = "|".join(re.sub(r"\?P<\w+>", "?:", each) for each in (CLOCK, FULL_HOUR, DURATION))


def plain(text: pa.Array) -> pa.Array:
    """One spelling for text that differs only in case, spacing or the coding of its accents."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        encoded = text.dictionary_encode()
        composed = [unicodedata.normalize("NFKC", each) for each in encoded.dictionary.to_pylist()]
        visible = pc.replace_substring_regex(
            pa.array(composed, pa.string()), r"[\x{200b}\x{feff}\x{ad}]", ""
        )
        text = pc.utf8_trim_whitespace(visible).take(encoded.indices)
    if matches(text, r"  |[\x00-\x1f]").any():
        text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"[\x00- ]+", " "))
    return pc.utf8_lower(text)


def canonical(text: pa.Array) -> pa.Array:
    """Plain names, in which `007`, `7` and `7.0` are one, as a spreadsheet would make them."""
    return pc.replace_substring_regex(plain(text), r"^'?(-?)0*(\d+)(?:[.,]00?)?$", r"\1\2")


def truths_as_digits(text: pa.Array) -> pa.Array:
    place = pc.index_in(text, pa.array(list(TRUTHS)))
    return pc.coalesce(pa.array(list(TRUTHS.values())).take(place), text)


def is_gap(text: pa.Array) -> np.ndarray:
    return flags(pc.is_in(text, pa.array(GAPS, pa.string())))


class Numbers(NamedTuple):
    values: np.ndarray  # float64, with NaN for a cell that holds no number
    unreadable: np.ndarray  # which of those cells are no gaps
    unit: str = ""  # what the numbers are followed by
    is_typed: bool = False  # whether they came as numbers, and so name no unit


def numbers(sheet: Sheet, column: str, unit: str = "") -> np.ndarray:
    """In float64, with NaN for a gap. Anything else is an error, as is another unit."""
    found = try_numbers(sheet, column, unit)
    sheet.refuse(found.unreadable, column, f"is not a finite number{f' of {unit}' * bool(unit)}.")
    sheet.numeric.add(sheet.find(column))
    units.hold(sheet, column, found.values, found.is_typed)
    return found.values


def try_numbers(sheet: Sheet, column: str, unit: str = "") -> Numbers:
    """Numbers may have a unit, by default the column's own. Times and durations count in hours."""
    if (typed := sheet.plain_numbers(column)) is not None:
        return Numbers(*_finite(typed), is_typed=True)
    if pa.types.is_duration(sheet.column(column).type):
        hours = flags(sheet.column(column)) / np.timedelta64(1, "h")
        return Numbers(*_finite(hours))
    text = pc.utf8_lower(sheet.text(column))
    gaps = is_gap(text)
    if not _are_bare(sample := text[:SAMPLE].filter(~gaps[:SAMPLE])) or not len(sample):
        text = pc.replace_substring_regex(text, r"[\s\x{a0}\x{202f}]+", " ")
        sample = text.filter(~gaps)[:SAMPLE]
        if len(sample) and matches(sample, "^(true|false|0|1)$").all():
            text = truths_as_digits(text)
        if 2 * matches(sample, TIME).sum() > len(sample):
            hours = _hours(text)
            return Numbers(hours, np.isnan(hours) & ~gaps)
        if unit := unit or _unit(sample):
            parts = pc.extract_regex(text, WITH_UNIT)
            alike = pc.equal(_singular(pc.struct_field(parts, "unit")), unit).fill_null(False)
            others = "no number" if unit in MULTIPLES else text  # 900 beside 1.2 M
            bare = pc.if_else(alike, pc.struct_field(parts, "number"), others)
            text = pc.if_else(gaps, "", bare)
    else:
        unit = ""
    mark = sheet.decimal or _decimal_mark(sheet, column, text)
    if mark == ".":
        with contextlib.suppress(pa.ArrowInvalid):  # the usual case, several times faster
            return Numbers(*_finite(_floats(pc.if_else(gaps, None, text))), unit)
    scale, valid = 1.0, matches(text, NOTATIONS[mark])
    if not (valid | gaps).all():
        scale = np.where(flags(pc.ends_with(text, "%")), 0.01, 1.0)  # type: ignore[assignment]
        text = _undecorated(text)
        valid = matches(text, NOTATIONS[mark])
    digits = pc.replace_substring(pc.if_else(valid, text, None), "," if mark == "." else ".", "")
    values, infinite = _finite(_floats(pc.replace_substring(digits, ",", ".")) * scale)
    return Numbers(values, infinite | ~(valid | gaps), unit)


def _are_bare(text: pa.Array) -> bool:
    return bool(matches(text, r"^[-+\d.,]+$").all())


def _unit(sample: pa.Array) -> str:
    """The word after most cells' numbers. With no space it must follow all: `3a` is a name."""
    parts = pc.extract_regex(sample, WITH_UNIT).drop_null()
    if 2 * len(parts) <= len(sample):
        return ""
    counts = pc.value_counts(_singular(parts.field("unit")))
    commonest = counts[int(np.argmax(counts.field("counts")))].as_py()
    spaced = pc.all(pc.equal(parts.field("space"), " ")).as_py()
    shared = len(counts) == 1 or (spaced and 2 * commonest["counts"] > len(sample))
    return commonest["values"] if shared else ""


def _singular(words: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(words, r"(\pL{3})s$", r"\1")


def _hours(text: pa.Array) -> np.ndarray:
    def counted(parts: pa.Array, **hours: float) -> np.ndarray:
        digits = {name: pc.utf8_lpad(pc.struct_field(parts, name), 1, "0") for name in hours}
        return np.sum([_floats(digits[name]) * hours[name] for name in hours], axis=0)

    clock = pc.extract_regex(pc.replace_substring_regex(text, FULL_HOUR, r"\1:00\2"), CLOCK)
    hour, half = counted(clock, h=1), pc.struct_field(clock, "half").fill_null("")
    hour = np.where(flags(pc.equal(half, "")), hour, hour % 12 + 12 * flags(pc.equal(half, "pm")))
    elapsed = counted(pc.extract_regex(text, DURATION), d=24, h=1, m=1 / 60, s=1 / 3600)
    return np.where(np.isnan(hour), elapsed, hour + counted(clock, m=1 / 60, s=1 / 3600))


def file_decimal_marks(sheet: Sheet) -> set[str]:
    """The marks that the first rows' numbers prove."""
    if sheet.proven_marks is None:
        texts = [column for column in sheet.cells[:SAMPLE].columns if is_text(column)]
        sheet.proven_marks = set(filter(None, (_proven_mark(trimmed(text)) for text in texts)))
    return sheet.proven_marks


def _decimal_mark(sheet: Sheet, column: str, text: pa.Array) -> str:
    if mark := _proven_mark(text[:SAMPLE]):
        return mark
    marked = pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ","))
    marked_text = text.filter(marked)
    if mark := _proven_mark(marked_text):
        return mark
    doubtful = np.flatnonzero(flags(marked))[matches(_undecorated(marked_text), NOTATIONS["."])]
    if not len(doubtful):
        return "."
    if len(marks := file_decimal_marks(sheet)) == 1:
        return min(marks)
    if sheet.separator in (None, ",") and not matches(marked_text, ",").any():
        return "."
    raise sheet.fault(
        doubtful[0],
        column,
        f"{sheet.cell(doubtful[0], column)!r} may have decimals or thousands. "
        'Give the decimal mark: `decimal="."` or `decimal=","`',
    )


def _proven_mark(text: pa.Array) -> str | None:
    bare = _undecorated(text)
    point, comma = (matches(bare, NOTATIONS[mark]) for mark in ".,")
    counts = (point & ~comma).sum(), (comma & ~point).sum()
    return ".,"[int(np.argmax(counts))] if any(counts) else None


def _undecorated(text: pa.Array) -> pa.Array:
    if matches(text, r"^[-+]?[\d.,]*$").all():
        return text
    for pattern, replacement in DECORATIONS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _finite(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, infinite = values.copy(), np.isinf(values)
    values[infinite] = np.nan
    return values, infinite


def _floats(values: pa.Array) -> np.ndarray:
    return flags(values.cast(pa.float64(), safe=False))


def flags(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, pattern))


class Keys(NamedTuple):
    """Rows grouped by a name, with the groups numbered in their names' order."""

    codes: np.ndarray  # [rows]
    names: pa.Array  # [groups], each as one of its rows spells it, in lower case


def keys(sheet: Sheet, column: str) -> Keys:
    """Numbers and times of day go by value, and other names with `week 2` before `week 10`."""
    encoded = sheet.text(column).dictionary_encode()
    spellings = plain(encoded.dictionary)
    merged = canonical(spellings).dictionary_encode()
    groups = merged.indices.to_numpy()
    names = spellings.take(np.unique(groups, return_index=True)[1])
    order = natural_order(merged.dictionary)
    return Keys(order.argsort()[groups][encoded.indices.to_numpy()], names.take(order))


def natural_order(names: pa.Array) -> np.ndarray:
    try:
        ranking = names.cast(pa.float64())
    except pa.ArrowInvalid:
        padded = pc.replace_substring_regex(names, r"\d+", "0" * 19 + r"\0")
        ranking = pc.replace_substring_regex(padded, r"0*(\d{20})", r"\1")
        if matches(names, TIME).all():
            ranking = _hours(names)
    both = pa.table({"rank": ranking, "name": names})
    order = pc.sort_indices(both, [("rank", "ascending"), ("name", "ascending")])
    return order.to_numpy().astype(np.int64)


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, in a third of the time for the few rows of one decision."""
    order = values.argsort(kind="stable")
    ordered, codes = values[order], np.empty(len(values), np.int64)
    is_new = np.ones(len(values), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    codes[order] = is_new.cumsum() - 1
    return ordered[is_new], codes


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Where each code first occurs. They count from 0, and leave none out."""
    rows = np.full(codes.max() + 1, len(codes))
    np.minimum.at(rows, codes, np.arange(len(codes)))
    return rows


def joint_codes(columns: list[np.ndarray]) -> np.ndarray:
    """Rows grouped by several codes, the first of which counts most in the order."""
    codes = columns[0]
    for column in columns[1:]:
        codes = distinct(codes * (column.max() + 1) + column)[1]
    return codes
