"""A CSV file, a workbook, a Parquet file or a DataFrame as a `Sheet`."""

import codecs
import csv
import itertools
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pno_lightning.data.table import workbook
from pno_lightning.data.table.sheet import HEADER_WITHIN, Column, Sheet, header_fitness, trimmed
from pno_lightning.errors import DataError, InputError

SEPARATORS = ",;\t|"


def read_sheet(source: Any, wanted: list[str], encoding: str, tab: str | None = None) -> Sheet:
    """`wanted` names columns, which tell a header from a title above it."""
    if hasattr(source, "columns"):
        sheet = _from_frame(source)
    elif not (path := Path(source)).is_file():
        raise DataError(f"there is no file {path}.")
    elif path.suffix.lower() in (".xlsx", ".xlsm"):
        sheet = _without_idle_rows(workbook.read(path, wanted, tab))
    elif path.suffix.lower() in (".gz", ".zip", ".bz2", ".xz"):
        raise InputError(f"{path} is compressed. Unpack it first.")
    elif path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path} is a kind of workbook that isn't read. Save it as .xlsx or CSV.")
    else:
        try:
            is_parquet = path.suffix.lower() in (".parquet", ".pq")
            sheet = _from_parquet(path) if is_parquet else _from_csv(path, wanted, encoding)
        except (UnicodeError, pa.ArrowException, OSError, csv.Error) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise _not_encoded(path, encoding) from None
            raise DataError(f"can't read {path}: {str(error)[:200]}") from None
    if not len(sheet):
        raise InputError(f"{sheet.name} has no rows.")
    return sheet


def _from_frame(frame: Any) -> Sheet:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    flat = frame.reset_index(named) if named else frame
    names = flat.columns.tolist()
    columns: list[Column] = [
        partial(_from_series, flat, place, name) for place, name in enumerate(names)
    ]
    return Sheet("the DataFrame", list(map(str, names)), columns, frame.index)


def _from_series(frame: Any, place: int, name: Any) -> pa.Array | np.ndarray:
    is_clear = type(name) is str and frame.columns.is_unique  # and then the name is quicker
    series = frame[name] if is_clear else frame.iloc[:, place]
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return series.values
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # numbers and text in one column
        return pa.array(series.astype("string"), from_pandas=True)


def _from_parquet(path: Path) -> Sheet:
    import pyarrow.parquet

    cells = pyarrow.parquet.read_table(path).replace_schema_metadata()
    kept = [i for i, name in enumerate(cells.column_names) if not name.startswith("__index_level")]
    cells = cells.select(kept)
    return Sheet(str(path), cells.column_names, cells.columns, range(1, len(cells) + 1))


def _from_csv(path: Path, wanted: list[str], encoding: str) -> Sheet:
    with path.open(encoding=encoding, newline="") as file:
        lines = list(itertools.islice(file, HEADER_WITHIN))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    if "\0" in lines[0]:
        raise UnicodeError
    marked, lines[0] = lines[0].startswith("\ufeff"), lines[0].removeprefix("\ufeff")
    above, separator, headers = _header(lines, wanted)
    headers = _as_wide_as_the_rows(headers, lines[above + 1 :], separator)
    blank: list[int] = []
    ragged: list[InputError] = []

    def irregular(row: Any) -> str:
        if not row.text.strip(separator + " \t\x1a"):
            blank.append(row.number)
            return "skip"
        ragged.append(
            InputError(
                f"{path}, row {row.number}: {row.actual_columns} cells under a header of "
                f"{row.expected_columns}, in {row.text[:60]!r}. Remove the row, or look for a "
                f"stray {separator!r} or quote."
            )
        )
        return "error"

    keys = list(map(str, range(len(headers))))
    try:
        cells = pyarrow.csv.read_csv(
            path,
            # On one thread, since only then are rows numbered.
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=above + 1, column_names=keys, encoding=encoding
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=irregular,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        ).rename_columns(headers)
    except pa.ArrowInvalid:
        if ragged:
            raise ragged[0] from None
        if len(lines) > above + 1:
            raise
        raise InputError(f"{path} has no rows.") from None
    rows = np.setdiff1d(above + 2 + np.arange(len(cells) + len(blank)), blank, assume_unique=True)
    other_encoding = codecs.lookup(encoding).name != "utf-8"
    sheet = Sheet(str(path), headers, cells.columns, rows, separator)
    sheet.for_spreadsheets = marked or other_encoding
    swallowed = pc.match_substring_regex(
        cells.columns[-1], rf"\n(.*[{separator}]){{{min(len(keys) - 1, 100)}}}"
    )
    if (row := pc.index(swallowed, True).as_py()) >= 0 and len(keys) > 2:
        raise sheet.fault(row, headers[-1], "a quote is left open, and takes in the next rows.")
    return _without_idle_rows(sheet)


def _header(lines: list[str], wanted: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names the most wanted columns, and has the most cells."""
    candidates = [
        (number, mark, next(csv.reader([line.rstrip("\r\n")], delimiter=mark), []))
        for number, line in enumerate(lines)
        for mark in SEPARATORS
    ]
    return max(candidates, key=lambda candidate: header_fitness(candidate[2], wanted))


def _as_wide_as_the_rows(headers: list[str], lines: list[str], separator: str) -> list[str]:
    """Some exports end the header with a remark, or each row with a separator."""
    rows = [row for row in csv.reader(lines, delimiter=separator) if any(map(str.strip, row))]
    widths = set(map(len, rows))
    if len(widths) != 1:
        return headers
    width = widths.pop()
    if any(cell.strip() for row in rows for cell in row[len(headers) :]):
        return headers
    if len(rows) < 2 and any(headers[width:]):  # one short row shows no pattern
        return headers
    return [*headers, *[""] * width][:width]


def _without_idle_rows(sheet: Sheet) -> Sheet:
    """Without empty rows, and the repeats of the header that joining files leaves."""
    empty = repeated = np.arange(len(sheet))
    for header, column in zip(sheet.headers, sheet.cells.columns, strict=True):
        if len(empty):
            empty = empty[pc.equal(trimmed(column.take(empty)), "").to_numpy()]
        if len(repeated):
            text = pc.utf8_ltrim(trimmed(column.take(repeated)), "\ufeff")
            repeated = repeated[pc.equal(text, header.strip()).to_numpy()]
    kept = np.delete(np.arange(len(sheet)), np.union1d(empty, repeated))
    return sheet if len(kept) == len(sheet) else sheet.take(kept)


def _not_encoded(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Save it as CSV UTF-8, or give its encoding: "
        '`encoding="cp1252"` for Windows in Western Europe or America, utf-16 for Unicode Text.'
    )
