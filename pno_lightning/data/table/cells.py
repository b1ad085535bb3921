"""What a column's cells mean: numbers, dates or names, however they are spelled."""

import contextlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.table.sheet import Sheet

GAPS = ["", "?", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat"]
NOTATIONS = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?$"
    for mark, group in (".,", ",.")
}
DECORATIONS = {
    r"\s*[€$£¥%]\s*": "",
    "−": "-",
    r"^\((.*)\)$": r"-\1",
    r"[ '’\x{a0}\x{202f}](\d{3})\b": r"\1",
}
SAMPLE = 2000  # cells that usually settle how a column is written

DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
DATE = rf"{DAY_AND_MONTH}|^\d{{4}}[./-]\d\d?[./-]\d|(^|[\s\d,-])({MONTHS})[a-z]*\.?[\s,-].*\d\d"


def plain(text: pa.Array) -> pa.Array:
    """One spelling for names that differ in case alone."""
    return pc.utf8_lower(text)


def is_gap(text: pa.Array) -> np.ndarray:
    return _flags(pc.is_in(text, pa.array(GAPS)))


def numbers(sheet: Sheet, column: str) -> np.ndarray:
    """In float64, with NaN for a gap. Anything else is an error."""
    values, unreadable = try_numbers(sheet, column)
    for row in np.flatnonzero(unreadable)[:1]:
        raise sheet.fault(row, column, f"{sheet.cell(row, column)[:60]!r} is not a finite number.")
    return values


def try_numbers(sheet: Sheet, column: str) -> tuple[np.ndarray, np.ndarray]:
    """The numbers, with NaN for all other cells, and which of those are no gaps."""
    kind = sheet.cells.field(sheet.find(column)).type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return _finite(_floats(sheet.column(column)))
    text = plain(sheet.text(column))
    mark = sheet.decimal or _decimal_mark(sheet, column, text)
    gaps = is_gap(text)
    if mark == ".":
        with contextlib.suppress(pa.ArrowInvalid):  # the usual case, several times faster
            return _finite(_floats(pc.if_else(gaps, None, text)))
    scale, valid = 1.0, _matches(text, NOTATIONS[mark])
    if not (valid | gaps).all():
        scale = np.where(_flags(pc.ends_with(text, "%")), 0.01, 1.0)  # type: ignore[assignment]
        text = _undecorated(text)
        valid = _matches(text, NOTATIONS[mark])
    digits = pc.replace_substring(pc.if_else(valid, text, None), "," if mark == "." else ".", "")
    values, infinite = _finite(_floats(pc.replace_substring(digits, ",", ".")) * scale)
    return values, infinite | ~(valid | gaps)


def file_decimal_marks(sheet: Sheet) -> set[str]:
    """The marks that the first rows' numbers prove."""
    texts = [column for column in sheet.cells[:SAMPLE].columns if column.type == pa.string()]
    return set(filter(None, (_proven_mark(pc.utf8_trim_whitespace(text)) for text in texts)))


def _decimal_mark(sheet: Sheet, column: str, text: pa.Array) -> str:
    if mark := _proven_mark(text[:SAMPLE]):
        return mark
    marked = pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ","))
    marked_text = text.filter(marked)
    if mark := _proven_mark(marked_text):
        return mark
    doubtful = np.flatnonzero(_flags(marked))[_matches(_undecorated(marked_text), NOTATIONS["."])]
    if not len(doubtful):
        return "."
    if len(marks := file_decimal_marks(sheet)) == 1:
        return marks.pop()
    if sheet.separator in (None, ",") and not _matches(marked_text, ",").any():
        return "."
    raise sheet.fault(
        doubtful[0],
        column,
        f"{sheet.cell(doubtful[0], column)!r} may have decimals or thousands. "
        "Give the decimal mark: --data.decimal . or --data.decimal ,",
    )


def _proven_mark(text: pa.Array) -> str | None:
    point, comma = (_matches(_undecorated(text), NOTATIONS[mark]) for mark in ".,")
    counts = (point & ~comma).sum(), (comma & ~point).sum()
    return ".,"[int(np.argmax(counts))] if any(counts) else None


def _undecorated(text: pa.Array) -> pa.Array:
    for pattern, replacement in DECORATIONS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _finite(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.where(np.isinf(values), np.nan, values), np.isinf(values)


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _flags(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return _flags(pc.match_substring_regex(text, pattern))


class Dates(NamedTuple):
    values: np.ndarray  # NaT for a gap
    day_first: bool | None  # None if no cell tells, or needs it


def holds_dates(text: pa.Array) -> bool:
    sample = text.filter(~is_gap(text))[:SAMPLE]
    return 2 * _matches(sample, DATE).sum() > len(sample)


def dates(sheet: Sheet, column: str, day_first: bool | None = None) -> Dates:
    """`day_first` settles 01/02/2024 where neither the user nor the other cells do."""
    import pandas as pd

    encoded = plain(sheet.text(column)).dictionary_encode()
    text, codes = encoded.dictionary, encoded.indices.to_numpy()
    if (short := _matches(text, DAY_AND_MONTH)).any():
        proof = [_matches(text, rf"^{n}(1[3-9]|[23]\d)[./-]") & short for n in ("", r"\d+[./-]")]
        if sheet.day_first is not None:
            day_first = sheet.day_first
        elif proof[0].any() or proof[1].any() or _matches(text, r"^\d+\.\d+\.").any():
            day_first = not proof[1].any()
        if day_first is None:
            row = int(short[codes].argmax())
            raise sheet.fault(
                row,
                column,
                f"{sheet.cell(row, column)!r} may start with its day or its month. "
                "Give --data.day_first true or false.",
            )
        order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
        text = pc.replace_substring_regex(text, r"^(\d\d?[./-]\d\d?[./-])(\d\d)\b", r"\120\2")
        text = pc.replace_substring_regex(text, DAY_AND_MONTH, order)
    spelled = pc.utf8_upper(text).to_pandas()
    parsed = pd.to_datetime(spelled, format="ISO8601", errors="coerce", utc=True)
    # The lenient parser would swap a month above 12 with its day.
    rest = parsed.isna() & _matches(text, DATE) & ~_matches(text, r"^\d{4}-(1[3-9]|[2-9]\d)")
    values = parsed.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)
    others = pd.to_datetime(spelled[rest], format="mixed", errors="coerce", utc=True)
    values[rest] = others.dt.tz_localize(None).to_numpy("datetime64[us]")
    for row in np.flatnonzero((np.isnat(values) & ~is_gap(text))[codes])[:1]:
        raise sheet.fault(
            row, column, f"{sheet.cell(row, column)[:60]!r} is no date like the others."
        )
    return Dates(values[codes], day_first)


class Keys(NamedTuple):
    """Rows grouped by a name, with the groups numbered in their names' order."""

    codes: np.ndarray  # [rows]
    names: pa.Array  # [groups]


def keys(sheet: Sheet, column: str) -> Keys:
    """Numbers go by value, and other names alphabetically, with `week 2` before `week 10`."""
    encoded = plain(sheet.text(column)).dictionary_encode()
    names = encoded.dictionary
    try:
        ranking = names.cast(pa.float64())
    except pa.ArrowInvalid:
        padded = pc.replace_substring_regex(names, r"\d+", "0" * 19 + r"\0")
        ranking = pc.replace_substring_regex(padded, r"0*(\d{20})", r"\1")
    both = pa.table({"rank": ranking, "name": names})
    order = pc.sort_indices(both, [("rank", "ascending"), ("name", "ascending")]).to_numpy()
    return Keys(order.argsort()[encoded.indices.to_numpy()], names.take(order))


def joint_codes(columns: list[Keys]) -> np.ndarray:
    """Rows grouped by several names, the first of which counts most in the order."""
    codes = columns[0].codes
    for column in columns[1:]:
        codes = np.unique(codes * len(column.names) + column.codes, return_inverse=True)[1]
    return codes
