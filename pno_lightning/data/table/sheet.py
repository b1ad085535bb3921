"""A CSV file, a Parquet file or a DataFrame as columns of cells that know their place."""

import codecs
import csv
import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pno_lightning.errors import DataError, InputError, suggest

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines


@dataclass
class Sheet:
    """Text stays text here, so that `007` can be written back as it came."""

    name: str
    cells: pa.Table
    rows: Any  # how the user knows each row: its number in a spreadsheet, or its index
    separator: str | None = None
    decimal: str | None = None  # the mark, if the user gave it
    day_first: bool | None = None
    for_spreadsheets: bool = False  # whether it was saved with a BOM or in another encoding

    def __len__(self) -> int:
        return self.cells.num_rows

    def find(self, column: str) -> int:
        """A column's position, by its exact name or else in any case and spacing."""
        headers = self.cells.column_names
        for spelled in (str, plain_header):
            found = [i for i, header in enumerate(headers) if spelled(header) == spelled(column)]
            if len(found) > 1:
                raise InputError(f"{self.name} has {len(found)} columns {column!r}. Rename them.")
            if found:
                return found[0]
        raise InputError(f"{self.name} has no column {column!r}. {suggest(column, headers)}")

    def column(self, name: str) -> pa.Array:
        values = self.cells.column(self.find(name)).combine_chunks()
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values

    def text(self, name: str) -> pa.Array:
        try:
            return _trimmed(self.column(name))
        except pa.ArrowException:
            raise InputError(
                f"{self.name}, column {name!r} holds {self.column(name).type}, not single values."
            ) from None

    def fault(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.name}, row {self.rows[row]}, column {column!r}: {cause}")

    def cell(self, row: int, column: str) -> str:
        return str(self.cells.column(self.find(column))[int(row)].as_py())


def plain_header(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def read_sheet(source: Any, wanted: list[str], encoding: str) -> Sheet:
    """`wanted` names columns, which tell a header from a title above it."""
    if hasattr(source, "columns"):
        sheet = _from_frame(source)
    elif not (path := Path(source)).is_file():
        raise DataError(f"there is no file {path}.")
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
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
    flat, columns = frame.reset_index(named) if named else frame, []
    for _, series in flat.items():
        try:
            columns.append(pa.array(series, from_pandas=True))
        except pa.ArrowException:  # numbers and text in one column
            columns.append(pa.array(series.astype("string"), from_pandas=True))
    return Sheet("the DataFrame", pa.table(columns, list(map(str, flat.columns))), frame.index)


def _from_parquet(path: Path) -> Sheet:
    import pyarrow.parquet

    cells = pyarrow.parquet.read_table(path).replace_schema_metadata()
    kept = [i for i, name in enumerate(cells.column_names) if not name.startswith("__index_level")]
    return Sheet(str(path), cells.select(kept), range(1, len(cells) + 1))


def _from_csv(path: Path, wanted: list[str], encoding: str) -> Sheet:
    with path.open(encoding=encoding, newline="") as file:
        lines = list(itertools.islice(file, HEADER_WITHIN))
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    if "\0" in lines[0]:
        raise UnicodeError
    marked, lines[0] = lines[0].startswith("\ufeff"), lines[0].removeprefix("\ufeff")
    above, separator, headers = _header(lines, wanted)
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
    sheet = Sheet(str(path), cells, rows, separator, for_spreadsheets=marked or other_encoding)
    swallowed = pc.match_substring_regex(
        cells.columns[-1], rf"\n(.*[{separator}]){{{len(keys) - 1}}}"
    )
    if (row := pc.index(swallowed, True).as_py()) >= 0 and len(keys) > 2:
        raise sheet.fault(row, headers[-1], "a quote is left open, and takes in the next rows.")
    return _without_empty_rows(sheet)


def _header(lines: list[str], wanted: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names the most wanted columns, and has the most cells."""
    names = set(map(plain_header, wanted))

    def fitness(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        cells = candidate[2]
        return len(names & set(map(plain_header, cells))), sum(map(bool, cells))

    candidates = [
        (number, mark, next(csv.reader([line.rstrip("\r\n")], delimiter=mark), []))
        for number, line in enumerate(lines)
        for mark in SEPARATORS
    ]
    return max(candidates, key=fitness)


def _without_empty_rows(sheet: Sheet) -> Sheet:
    empty = np.arange(len(sheet))
    for column in sheet.cells.columns:
        if len(empty):
            empty = empty[pc.equal(_trimmed(column.take(empty)), "").to_numpy()]
    if len(empty):
        kept = np.delete(np.arange(len(sheet)), empty)
        sheet.cells, sheet.rows = sheet.cells.take(kept), sheet.rows[kept]
    return sheet


def _trimmed(values: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")


def _not_encoded(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Save it as CSV UTF-8, or give its encoding: "
        "--data.encoding cp1252 for Windows in Western Europe or America, utf-16 for Unicode Text."
    )
