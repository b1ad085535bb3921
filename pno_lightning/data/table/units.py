"""What a column's numbers count, which must stay the same down a file and from file to file."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pno_lightning.data.table.sheet import Sheet, is_text, plain_header, trimmed

CURRENCIES = "eur|usd|gbp|jpy|chf|cad|aud|cny|inr|sek|nok|dkk|pln|brl"
SIGNS = {"eur": "€", "usd": "$", "gbp": "£", "jpy": "¥"}
UNIT = r"(?P<unit>[€$£¥%]|[\pL°℃][\pL°/²³·]*)"
NO_UNIT = r"(?i)\d[eh] ?[-+]?\d.*|.*:.*|\d ?[ap]m$|^\D*$"  # exponents, times and gaps
SAMPLE = 2000  # cells, spread over the column

Unit = dict[str, Any]  # plain values, for a checkpoint


def hold(sheet: Sheet, column: str, values: np.ndarray, is_typed: bool) -> None:
    """Note the column's unit in the sheet. Refuse a second one, or another than training's."""
    sizes = np.abs(values[~np.isnan(values)])
    if not len(sizes):
        return
    name, rows = ("", np.zeros(len(values), bool)) if is_typed else _written(sheet, column)
    found: Unit = {
        "name": name,
        "mean": float(sizes.sum() / len(sizes)),
        "largest": float(sizes.max()),
    }
    sheet.units[plain_header(column)] = found
    trained = sheet.trained_units.get(plain_header(column), found)
    if name == trained["name"]:
        return
    if name and trained["name"]:
        cause = f"is in another unit than training's {trained['name']}. Convert the column."
        sheet.refuse(rows, column, cause)
    # A spreadsheet saves one share as 7% or as 0.07, so only the size tells that from 7.
    alike = trained["mean"] / 10 <= found["mean"] <= trained["mean"] * 10
    if "%" in (name, trained["name"]) and not alike:
        had = "no %" if name else "%"
        cause = f"is on another scale than training's, which had {had}: 7% counts as 0.07."
        sheet.refuse(np.abs(values) > 0, column, f"{cause} Write it as training did.")


def _written(sheet: Sheet, column: str) -> tuple[str, np.ndarray]:
    """The one unit that the cells name, if any, and the rows that name it."""
    cells, nowhere = sheet.column(column), np.zeros(len(sheet), bool)
    if not is_text(cells):
        return "", nowhere
    if not len(_units(cells[:: len(cells) // SAMPLE + 1]).dictionary):
        return "", nowhere
    units = _units(cells)
    spellings = list(map(_plain, units.dictionary.to_pylist()))
    names, codes = np.unique(["", *spellings], return_inverse=True)
    codes = codes[units.indices.fill_null(-1).to_numpy() + 1]
    usual = 1 + int(np.bincount(codes)[1:].argmax())
    cause = f"is in another unit than the column's {names[usual]}. Convert it."
    sheet.refuse((codes > 0) & (codes != usual), column, cause)
    return str(names[usual]), codes == usual


def _units(cells: pa.Array) -> pa.DictionaryArray:
    text = pc.replace_substring_regex(trimmed(cells), NO_UNIT, "")
    return pc.struct_field(pc.extract_regex(text, UNIT), "unit").dictionary_encode()


def _plain(unit: str) -> str:
    """In lower case and the singular, except that a milliwatt is no megawatt."""
    if unit[0] == "m" and unit[1:2].isupper() and unit != "mL":  # litres have either case
        return unit
    unit = unit.lower()
    return SIGNS.get(unit, unit.removesuffix("s") if len(unit) > 3 else unit)
