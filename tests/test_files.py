"""Tables as people save them give the clean file's table, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import xaikit as xk
from xaikit.data.reading import read_table

CLEAN = pd.DataFrame(
    {
        "age": [18, 45, 1200, 7],
        "km": [1.5, np.nan, 1234.25, -0.125],
        "region": ["Île-de-France", "NA", 'a, "b"; c', None],
        "code": ["020", "120", "020", "060"],
        "day": pd.to_datetime(["2024-01-05", "2024-02-28", "2023-12-01", "2024-03-03"]),
        "new": [True, False, False, True],
    }
)
TEXT = CLEAN.to_csv(index=False)
LINES = TEXT.splitlines(keepends=True)
SAVED = {
    "clean": TEXT,
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "byte-order mark": "\ufeff" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "empty rows": "".join(["\n", *LINES[:2], ",,,,,\n", "\n", *LINES[2:], "  \n"]),
    "title": "Policies of 2024\n\n" + TEXT,
    "padded title": "Policies of 2024,,,,,\n,,,,,\n" + TEXT,
    "title and semicolons": "Policies\n" + CLEAN.to_csv(index=False, sep=";", decimal=","),
    "spaces": TEXT.replace("age,km", " age , km").replace(",1.5", ", 1.5 "),
    "missing spelled out": TEXT.replace("45,,", "45,N/A,"),
    "thousands": TEXT.replace("1200", '"1,200"').replace("1234.25", '"1,234.25"'),
    **{
        f"dates as {spelling}": CLEAN.to_csv(index=False, date_format=spelling)
        for spelling in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d/%m/%y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d %b %Y",
            "%B %d, %Y",
        )
    },
}


def read(tmp_path, content, **options):
    (tmp_path / "t[1].csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / "t[1].csv", **options)


@pytest.mark.parametrize("form", SAVED)
def test_gives_the_clean_table(tmp_path, form):
    assert_frame_equal(read(tmp_path, SAVED[form]), CLEAN)


def test_small_tables_keep_their_header(tmp_path):
    small = CLEAN[["age", "code"]]
    assert_frame_equal(read(tmp_path, small.to_csv())[["age", "code"]], small)
    stray = "a,b,c\n" + "1,2,3\n" * 11 + "4,5,6,why?\n"
    assert read(tmp_path, stray)["c"].tolist() == [3] * 11 + [6]
    odd = read(
        tmp_path, "n,t\n" + "".join(f"{n},2024-03-01 12:00-0{n[0]}:00\n" for n in [*"1234", "5+"])
    )
    assert (odd["n"].iloc[-1], odd["t"].dt.hour.tolist()) == ("5+", [13, 14, 15, 16, 17])


@pytest.mark.parametrize("dtype", [object, "date32[pyarrow]", "timestamp[us][pyarrow]"])
def test_dates_are_times_however_they_are_stored(dtype):
    days = (CLEAN["day"].dt.date if dtype is object else CLEAN["day"]).astype(dtype)
    problem = xk.Problem(lambda X: X["day"].dt.month, days.to_frame())
    assert problem.schema["day"].levels is None
    assert problem.engine.predict(days.to_frame()).tolist() == [1, 2, 12, 3]


def test_excel_and_other_encodings(tmp_path):
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), CLEAN)
    assert_frame_equal(read(tmp_path, TEXT.encode("cp1252"), encoding="cp1252"), CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.encode("cp1252"), "not utf-8 text; name its encoding with --encoding"),
        ("day,x\n01/02/2024,1\n03/04/2024,2\n", "'01/02/2024', where the day or the month"),
        ("a;b\n1,234;1\n2,345;2\n", "'1,234', where the comma could mark"),
        (
            "a,b\n" + "".join(f"{n}.5,1\n" for n in range(9)) + "#DIV/0!,1\n",
            "'a' looks numeric but holds '#DIV/0!'",
        ),
        ("a;b\n1.234;1\n980;2\n", "'1.234', where the point could mark"),
        ("a,b,c,d,e\n" + "0,1,2,3,4,5\n" * 3, "names may be shifted"),
        ("\n", "no rows"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(tmp_path, content, message):
    with pytest.raises(xk.InputError, match=message):
        read(tmp_path, content)
