"""Files as people save them give the clean file's result, or a message with the cause."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import orders, table

import pno_lightning as pno

FRAME = orders(20).assign(profit=lambda f: (f.profit * 100 - 900).round(2))
FRAME.loc[5, "forecast"] = None
FRAME["region"] = FRAME.region.replace("east", "Île")
CLEAN = FRAME.to_csv(index=False)


def loaded(content, name="h.csv", **settings):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    data = table(name, **settings)
    return [data.solved(split) for split in ("train", "val", "test")]


def dated(form):
    return FRAME.assign(day=pd.to_datetime(FRAME.day).dt.strftime(form)).to_csv(index=False)


def priced(form):
    return FRAME.assign(profit=FRAME.profit.map(form)).to_csv(index=False)


SAME = {
    "semicolons": (FRAME.to_csv(index=False, sep=";", decimal=","), {}),
    "tabs": (FRAME.to_csv(index=False, sep="\t"), {}),
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "windows": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "titles": ('Profit by day,,,\n"Export, all"\n\n' + CLEAN, {}),
    "empty rows": (CLEAN.replace("\n", "\n\n , ,,,,,\n  \n", 9) + ",,,,,,\n", {}),
    "upper case": (CLEAN.upper().replace("TRUCK_KG", "Truck kg"), {}),
    "spaces": (CLEAN.replace(",", " , "), {}),
    "question mark": (FRAME.to_csv(index=False, na_rep="?"), {}),
    "index column": (FRAME.to_csv(), {}),
    "day first": (dated("%d/%m/%Y"), {}),
    "month first": (dated("%m/%d/%y"), {}),
    "month names": (dated("%B %d, %Y"), {}),
    "money": (priced(lambda x: f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})"), {}),
    "grouped commas": (priced(lambda x: f"{x:,.2f}".translate({44: ".", 46: ","})), {}),
    "parquet": (FRAME.to_parquet(), {"name": "h.parquet"}),
}


@pytest.mark.parametrize(("content", "settings"), SAME.values(), ids=SAME)
def test_same_as_the_clean_file(content, settings):
    for found, clean in zip(loaded(content, **settings), loaded(CLEAN), strict=True):
        for part in ("features", "labels", "items", "solutions"):
            assert torch.equal(getattr(found, part), getattr(clean, part))


DOUBTFUL = "day;sku;x;kg;truck_kg;profit\n" + "".join(f"{d};a;{d};1;1;1.250\n" for d in range(9))
REFUSED = {
    "windows": (CLEAN.encode("cp1252"), "not utf-8 text.*cp1252"),
    "late windows": ((CLEAN.replace("Î", "I") * 9 + "Î,,,,,,").encode("cp1252"), "not utf-8 text"),
    "utf-16": (CLEAN.encode("utf-16-le"), "not utf-8 text.*utf-16"),
    "empty": ("", "is empty"),
    "header only": (CLEAN.splitlines()[0], "has no rows"),
    "ragged": (
        "Title\n" + CLEAN.replace("\n", "\n\n1,2\n", 1),
        "row 4: 2 cells under a header of 7",
    ),
    "open quote": (CLEAN.replace(CLEAN.splitlines()[2].split(",")[-1], '"1', 1), "row 3.*quote"),
    "two columns": (CLEAN.replace("region", "Profit ").replace("profit", "PROFIT"), "2 columns"),
    "thousands": (DOUBTFUL, "row 2, column 'profit'.*'1.250' may have decimals or thousands"),
    "day or month": (dated("%d/%m/%Y").split("13/01")[0], "row 2.*day or its month"),
    "row numbers": ("Title\n" + CLEAN.replace("\n", "\n\n \n,,,,,,\nx,y,1,z,1,1,1\n", 1), "row 6,"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_refused_with_the_cause(content, message):
    with pytest.raises(pno.InputError, match=message):
        loaded(content)


@pytest.mark.parametrize(("decimal", "profit"), [(".", 1.25), (",", 1250)])
def test_the_decimal_mark_can_be_given(decimal, profit):
    assert loaded(DOUBTFUL, decimal=decimal)[0].labels.unique().tolist() == [profit]
