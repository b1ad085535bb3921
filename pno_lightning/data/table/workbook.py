"""Excel workbooks, read and written by openpyxl."""

import datetime
import io
import itertools
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pno_lightning.data.table.sheet import HEADER_WITHIN, Sheet, header_fitness
from pno_lightning.errors import DataError, InputError, PnoError, require_choice

MAX_UNPACKED = 2**30  # bytes
MAX_ROWS, MAX_COLUMNS, MAX_TEXT = 2**20 - 1, 2**14, 2**15 - 1  # Excel's own limits


def read(path: Path, wanted: list[str], tab: str | None) -> Sheet:
    """The worksheet called `tab`, or else the one whose header names most wanted columns."""
    import openpyxl

    try:
        with path.open("rb") as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED:
                raise InputError(f"{path} unpacks to over 1 GiB. Save it as CSV or Parquet.")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            page, above, headers = _find_table(path, book.worksheets, wanted, tab)
            rows = enumerate(page.iter_rows(min_row=above + 2, values_only=True), above + 2)
            filled = {number: row for number, row in rows if row.count(None) < len(row)}
    except PnoError:
        raise
    except Exception as error:  # openpyxl raises all kinds on a damaged file
        raise DataError(f"can't read {path} as a workbook: {str(error)[:200]}") from None
    columns = [
        _column([row[place] if place < len(row) else None for row in filled.values()])
        for place in range(len(headers))
    ]
    return Sheet(str(path), headers, columns, np.array(list(filled)))


def _find_table(
    path: Path, pages: list[Any], wanted: list[str], tab: str | None
) -> tuple[Any, int, list[str]]:
    if tab is not None:
        require_choice(f"sheet of {path}", tab, [page.title for page in pages])
        pages = [page for page in pages if page.title == tab]
    tables = []
    for page in pages:
        page.reset_dimensions()  # some programs record a wrong size, which would cut rows off
        top = itertools.islice(page.iter_rows(values_only=True), HEADER_WITHIN)
        if lines := [[_text(cell) for cell in row] for row in top]:
            headers = max(lines, key=lambda cells: header_fitness(cells, wanted))
            tables.append((header_fitness(headers, wanted)[0], page, lines.index(headers), headers))
    if not tables:
        raise InputError(f"{path} is empty.")
    most = max(table[0] for table in tables)
    best = [table[1:] for table in tables if table[0] == most]
    if most and len(best) > 1:
        titles = " and ".join(repr(page.title) for page, *_ in best)
        raise InputError(f"{path} has your columns in {titles}. Choose one with `sheet=`.")
    return best[0]


def _column(cells: list[Any]) -> pa.Array:
    kinds = {type(cell) for cell in cells if cell is not None}
    if kinds in ({int}, {bool}, {datetime.datetime}) or (kinds and kinds <= {int, float}):
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):  # whole numbers beyond 64 bits
            pass
    return pa.array([None if cell is None else _text(cell) for cell in cells], pa.string())


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def written(frame: Any) -> bytes:
    """A DataFrame as a workbook, in which text is never a formula."""
    import openpyxl
    import pandas as pd
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) > MAX_ROWS or frame.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"{len(frame):,} rows of {frame.shape[1]:,} columns don't fit in a workbook. "
            "Write a .csv or .parquet file."
        )
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet("decisions")

    def cell(value: Any) -> Any:
        if pd.isna(value) is True or value == "":
            return None
        plain = isinstance(value, int | float | np.number | datetime.date | datetime.time)
        if plain and getattr(value, "tzinfo", None) is None:  # Excel knows no time zones
            return value
        # Excel's own escape for the characters that XML forbids.
        text = ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
        if len(text) > MAX_TEXT:
            raise InputError(f"the text {text[:40]!r}… is too long for a workbook. Write a .csv.")
        kept = WriteOnlyCell(page, text)
        kept.data_type = "s"
        return kept

    for row in itertools.chain([frame.columns], frame.itertuples(index=False, name=None)):
        page.append(list(map(cell, row)))
    book.save(content := io.BytesIO())
    return content.getvalue()
