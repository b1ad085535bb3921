"""Files as people save them give the clean file's result, or a message with the cause."""

import cProfile
import io
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import torch
from helpers import orders, table, trainer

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


def workbook(*frames):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        for number, frame in enumerate(frames):
            frame.to_excel(book, sheet_name=f"page {number}", index=False, startrow=2, startcol=1)
    return content.getvalue()


SAME = {
    "workbook": (workbook(FRAME.describe(), FRAME), {"name": "h.xlsx"}),
    "workbook with dates": (
        workbook(FRAME[:9], FRAME.assign(day=pd.to_datetime(FRAME.day))),
        {"name": "h.xlsx", "sheet": "page 1"},
    ),
    "a column that never varies": (FRAME.assign(unit="kg", year=2025).to_csv(index=False), {}),
    "trailing minus": (priced(lambda x: f"{abs(x)}{'-' * (x < 0)}"), {}),
    "joined files": (FRAME[:9].to_csv(index=False) + FRAME[9:].to_csv(index=False), {}),
    "separator after each row": (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1), {}),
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


def test_a_doubtful_or_damaged_workbook_is_refused():
    with pytest.raises(pno.InputError, match="'page 0' and 'page 1'"):
        loaded(workbook(FRAME, FRAME), "h.xlsx")
    with pytest.raises(pno.DataError, match="as a workbook"):
        loaded(CLEAN, "h.xlsx")
    with pytest.raises(pno.InputError, match="row 7, column 'profit'"):
        loaded(workbook(FRAME.assign(profit=FRAME.profit.mask(FRAME.index == 3))), "h.xlsx")


def test_text_stays_text_in_a_workbook():
    method = pno.fit(pno.Regressor(), table(orders()))
    new = orders(1)[:4].assign(**{"=note": ["=1+1", "#N/A", "a\x01b", "1e3"]})
    new.to_csv("new.csv", index=False)
    data = table("new.csv")
    data.adopt(method.fitted_on["learned"])
    trainer().predict(method, data)
    data.write_decisions(Path("out.xlsx"), method.sample_results)
    page = openpyxl.load_workbook("out.xlsx").active
    columns = {column[0].value: column[1:] for column in page.columns}
    assert {cell.data_type for cell in [*columns["=note"], *columns["sku"], *page[1]]} == {"s"}
    assert [cell.value for cell in columns["sku"]] == new.sku.tolist()
    assert [cell.value for cell in columns["forecast"]] == new.forecast.tolist()
    assert [cell.value for cell in columns["decision"]] == pno.predict(
        method, new
    ).decision.tolist()


def test_work_grows_in_step_with_the_columns():
    def calls(count):
        wide = {f"x{number}": FRAME.kg + number for number in range(count)}
        pd.concat([FRAME, pd.DataFrame(wide)], axis=1).to_csv("h.csv", index=False)
        with cProfile.Profile() as profile:
            table("h.csv").setup()
        return sum(entry.callcount for entry in profile.getstats())

    small = calls(50)
    assert calls(200) < 4 * small


def test_a_file_of_over_a_thousand_columns_is_read():
    frame = orders(6)
    spare = pd.DataFrame(0, frame.index, [f"spare {number}" for number in range(1100)])
    frame.join(spare).to_csv("wide.csv", index=False)
    wide, plain = (
        table(rows, features=["forecast"]).samples("train") for rows in ("wide.csv", frame)
    )
    assert wide.labels.tolist() == plain.labels.tolist()
