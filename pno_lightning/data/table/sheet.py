"""Columns of cells that know their place in the user's file."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.errors import InputError, suggest

HEADER_WITHIN = 100  # lines
LISTED = 5  # names in one message

# A function gives the cells on first use. Plain numbers stay in NumPy until Arrow is needed.
Column: TypeAlias = pa.Array | pa.ChunkedArray | np.ndarray | Callable[[], pa.Array | np.ndarray]


@dataclass
class Sheet:
    """Text stays text here, so that `007` can be written back as it came."""

    name: str
    headers: list[str]
    columns: list[Column]
    rows: Any  # how the user knows each row: its number in a spreadsheet, or its index
    separator: str | None = None
    decimal: str | None = None  # the mark, if the user gave it
    day_first: bool | None = None
    date_format: str | None = None
    for_spreadsheets: bool = False  # whether it was saved with a BOM or in another encoding
    proven_marks: set[str] | None = None  # the decimal marks in its numbers, once looked for
    numeric: set[int] = field(default_factory=set)  # the columns that were read as numbers
    units: dict[str, Any] = field(default_factory=dict)  # theirs, by plain header
    trained_units: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._exact, self._plain = defaultdict(list), defaultdict(list)
        for place, header in enumerate(self.headers):
            self._exact[header].append(place)
            self._plain[plain_header(header)].append(place)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return plain_header(column) in self._plain

    def find(self, column: str) -> int:
        """A column's position, by its exact name or else in any case and spacing."""
        found = self._exact.get(column) or self._plain.get(plain_header(column))
        if not found:
            hint = suggest(column, self.headers)
            raise InputError(f"{self.name} has no column {column!r}. {hint}")
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns {column!r}. Rename them.")
        return found[0]

    def _held(self, place: int) -> Any:
        if callable(fetch := self.columns[place]):
            self.columns[place] = fetch()
        return self.columns[place]

    def at(self, place: int) -> pa.Array | pa.ChunkedArray:
        if isinstance(values := self._held(place), np.ndarray):
            values = self.columns[place] = pa.array(values, from_pandas=True)
        return values

    def plain_numbers(self, name: str) -> np.ndarray | None:
        """In float64, if the column's type is one of numbers."""
        values = self._held(self.find(name))
        if not isinstance(values, np.ndarray):
            values = self.column(name)
            if pa.types.is_decimal(values.type):
                values = values.cast(pa.float64(), safe=False)
            if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
                return None
            values = values.to_numpy(zero_copy_only=False)
        return values.astype(float) if values.dtype.kind in "iuf" else None

    @property
    def cells(self) -> pa.Table:
        return pa.table(list(map(self.at, range(len(self.headers)))), self.headers)

    def column(self, name: str) -> pa.Array:
        values = self.at(self.find(name))
        if isinstance(values, pa.ChunkedArray):
            values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values

    def text(self, name: str, rows: int | None = None) -> pa.Array:
        try:
            return trimmed(self.column(name)[:rows])
        except pa.ArrowException:
            raise InputError(
                f"{self.name}, column {name!r} holds {self.column(name).type}, not single values."
            ) from None

    def take(self, rows: np.ndarray) -> "Sheet":
        return replace(self, columns=self.cells.take(rows).columns, rows=self.rows[rows])

    def select(self, columns: list[str]) -> "Sheet":
        places = sorted(set(map(self.find, columns)))
        headers = [self.headers[place] for place in places]
        return replace(self, headers=headers, columns=list(map(self.at, places)))

    def with_columns(self, added: dict[str, np.ndarray]) -> "Sheet":
        if not added:
            return self
        columns = [*self.columns, *added.values()]
        return replace(self, headers=[*self.headers, *added], columns=columns)

    def place(self, row: int, column: str) -> str:
        return f"{self.name}, row {self.rows[row]}, column {column!r}"

    def fault(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.place(row, column)}: {cause}")

    def refuse(self, faulty: np.ndarray, column: str, cause: str) -> None:
        """Raise for the first faulty row, if any. The cause follows the cell's text."""
        if (row := first(faulty)) is not None:
            raise self.fault(row, column, f"{self.cell(row, column)[:60]!r} {cause}")

    def cell(self, row: int, column: str) -> str:
        value = self.at(self.find(column))[int(row)].as_py()
        return "" if value is None else str(value)


def first(flags: np.ndarray) -> int | None:
    return int(flags.argmax()) if np.count_nonzero(flags) else None


def some(names: Iterable[Any], count: int, separator: str = ", ") -> str:
    """The first few of `count` names, for a message."""
    shown = [str(name) for name, _ in zip(names, range(LISTED), strict=False)]
    return separator.join(shown + ["…"] * (count > LISTED))


@functools.lru_cache(2**16)
def plain_header(name: str) -> str:
    visible = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\s_-]+", "_", visible.strip().casefold())


def header_fitness(cells: list[str], wanted: list[str]) -> tuple[int, int]:
    """A header names the most wanted columns, and then has the most cells."""
    names = set(map(plain_header, wanted))
    return len(names & set(map(plain_header, cells))), sum(map(bool, cells))


def is_text(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def trimmed(values: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return text.fill_null("") if text.null_count else text
