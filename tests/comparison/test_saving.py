"""Saved studies: whole, without the model or the rows' identities, and never half written."""

import datetime
import decimal
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import xaikit as xk
import zoo
from xaikit.comparison import saving
from xaikit.files.codec import Decoder, Encoder
from xaikit_explainers import MID, Rules

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1.xaikit"
SINCE_FORMAT_2 = {"GroupLevels", "CheckResult", "Finding", "Section", "Chart", "PartAssessment"}
NEW_KINDS = SINCE_FORMAT_2 | {"RegionalSurrogate", "Region", "Shift", "Impact"}


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def there_and_back(value):
    encoder = Encoder({})
    text = json.dumps(encoder.node(value), allow_nan=False)
    return Decoder({}, [], encoder.arrays.getvalue()).value(json.loads(text))


def test_a_loaded_study_answers_as_the_original(study, tmp_path):
    loaded = xk.load(study.save(tmp_path / "s.xaikit"))
    assert loaded.to_json() == study.to_json()
    assert_frame_equal(loaded.cost, study.cost)
    assert_frame_equal(*(s.disagreement("mid", "pdp").causes for s in (loaded, study)))
    for name in ("mid", "ebm"):
        assert_array_equal(*(s[name].surrogate.predict(zoo.TRAIN) for s in (loaded, study)))
    assert loaded["pdp"].plot.ice("age").has_data()
    assert members(loaded.save(tmp_path / "again.xaikit")) == members(tmp_path / "s.xaikit")


def test_the_first_format_opens_whole(tmp_path):
    study = xk.load(FIXTURE)
    document = json.loads(members(FIXTURE)["study.json"])
    assert {record["type"] for record in document["records"]} == set(saving.KINDS) - NEW_KINDS
    # The model is exp(0.1 x + 0.5 [kind = b]); the challenger also rises by a tenth with x.
    rows = pd.DataFrame({"x": [1, 4], "kind": ["a", "b"]})
    for name in ("mid", "steps", "slope"):
        assert_allclose(study[name].surrogate.predict(rows), [0.1, 0.9], atol=1e-6)
    assert_allclose(study["gam"].surrogate.predict(rows), [0.1, 0.9], atol=1e-2)
    assert_allclose(np.diff(study["pdp"].effects["x"]["effect"]), 0.1)
    assert_allclose(np.diff(study.challenge.explanation.effects["x"]["effect"]), 0.1, atol=1e-2)
    assert study.criteria.increasing == ("x",)
    assert study.context.labels[0].startswith("P")
    assert "<h2>Challenger</h2>" in study.to_html(tmp_path / "p.html").read_text("utf-8")
    with pytest.raises(xk.InputError, match="only the tables are saved"):
        study["rules"].surrogate.predict(rows)


def test_every_kind_of_column_and_label_comes_back():
    days = pd.to_datetime(["2024-03-31 01:30", None, "2024-07-01 00:00"])
    table = pd.DataFrame(
        {
            0: np.array([1, np.inf, np.nan], np.float32),
            ("a", 1): pd.array([1, None, 3], "Int64"),
            "a:b": pd.array([True, None, False], "boolean"),
            "text": ["é", None, "\x00"],
            "objects": pd.array([None, ("a", 1.5), decimal.Decimal("1.10")], object),
            "words": pd.Series(["a", "b", "c"], dtype=object),
            "bands": pd.cut([1, 5, 9], [0, 4, 8]),
            "days": days,
            "zoned": days.tz_localize("Europe/Paris"),
            "dates": [datetime.date(2024, 1, 2), None, datetime.time(3)],
            "spans": days - days[0],
            "months": days.to_period("M"),
        }
    ).set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), (None, 3)], names=["k", None]))
    assert_frame_equal(there_and_back(table), table, check_exact=True)
    assert Decoder({}, [], b"").value({"values": [["a", {"constant": "nan"}], "str"]}).hasnans
    arrow = pd.Series(["a", None], dtype=pd.ArrowDtype(pa.string()))
    assert there_and_back(arrow).tolist() == arrow.tolist()
    with pytest.raises(xk.InputError, match="A complex cannot be saved"):
        there_and_back(1j)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: (
            st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers(), inner)
        ),
    )
)
def test_plain_data_comes_back(value):
    assert there_and_back(value) == value


def rewritten(path, change):
    files = members(FIXTURE)
    files["study.json"] = change(files["study.json"])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.write_bytes(FIXTURE.read_bytes()[:-50]), "is damaged"),
        (
            lambda p: p.write_bytes(
                FIXTURE.read_bytes()[:999] + b"!" + FIXTURE.read_bytes()[1000:]
            ),
            "is damaged",
        ),
        (lambda p: p.write_text("a,b"), "not a saved study"),
        (
            lambda p: rewritten(p, lambda text: text.replace(b'"version":1', b'"version":3')),
            "format 3.*upgrade",
        ),
        (lambda p: rewritten(p, lambda text: text.replace(b'"Cost"', b'"os.system"')), "os.system"),
        (lambda p: rewritten(p, lambda text: text.replace(b"<f8", b"|O")), "is damaged"),
        (lambda p: None, "no saved study"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, spoil, message):
    spoil(tmp_path / "s.xaikit")
    with pytest.raises(xk.InputError, match=message):
        xk.load(tmp_path / "s.xaikit")


@pytest.mark.parametrize("write", ["save", "to_excel"])
def test_a_full_disk_leaves_the_earlier_file(study, tmp_path, monkeypatch, write):
    def full(_):
        raise OSError(28, "No space left on device")

    earlier = getattr(xk.load(FIXTURE), write)(tmp_path / "s").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device.*earlier file is as it was"):
        getattr(study, write)(tmp_path / "s")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize("label", [None, "holder", "number"])
def test_only_features_and_the_label_leave_the_process(tmp_path, label):
    data = zoo.TRAIN.assign(holder=[f"HOLDER{n}" for n in range(600)], notes="PRIVATE")
    data.index = pd.Index([f"NUMBER{n}" for n in range(600)], name="number")
    model = zoo.small_booster()
    problem = xk.Problem(
        model, data, target="count", label=label, challenger=lambda X: X["age"] / 9
    )
    study = xk.compare(problem, ["pdp", "lime", "break_down", Rules(2), MID(None)], 6)
    assert study["pdp"].attributions.values.index[0].startswith("NUMBER")
    assert study.challenge.explanation.context.rows.empty
    saved = members(study.save(tmp_path / "s"))["study.json"].decode()
    for text in (saved, study.to_json(), study.to_html(tmp_path / "p").read_text("utf-8")):
        found = {word for word in ("HOLDER", "NUMBER", "PRIVATE") if word in text}
        assert found == ({label.upper()} if label else set())


def test_an_interrupted_comparison_keeps_what_had_finished(problem, tmp_path):
    class Stopped:
        name = "stopped"

        def explain(self, problem, rows):
            assert list(xk.load(tmp_path / "s")) == ["pdp"]  # a kill here would lose nothing
            raise KeyboardInterrupt

    with pytest.warns(xk.Interrupted, match="only 'pdp'"):
        study = xk.compare(problem, ["pdp", Stopped(), "ale"], 5, checkpoint=tmp_path / "s")
    assert (list(study), study.was_interrupted) == (["pdp"], True)
    assert xk.load(tmp_path / "s").failures == study.failures
    with pytest.raises(KeyboardInterrupt):
        xk.compare(problem, [Stopped()], 5)


def test_the_second_format_opens():
    study = xk.load(FIXTURE.with_name("format-2.xaikit"))
    assert "'email'" in study.context.notes[0]
    assert "rate per unit of 'years'" in study.assessment.likely_mistake
    assert study.relativities["kind"].set_index("value")["counted_at"]["c"] == "(other)"
    assert (study.assessment.fewest_rows, xk.load(FIXTURE).assessment.fewest_rows) == (10, 1)


def test_the_second_format_opens_with_groups_parts_and_sections(tmp_path):
    path = FIXTURE.with_name("format-2-product.xaikit")
    assert {r["type"] for r in json.loads(members(path)["study.json"])["records"]} >= SINCE_FORMAT_2
    # The frequency is exp(0.1 x + 0.2 a b) and the severity is 100 exp(0.3 x); a and b are grouped.
    study = xk.load(path)
    part, x = study["shapley"].attributions, study.context.rows["x"]
    assert_allclose(part.components["severity"]["x"], 0.3 * (x - 1.5))
    assert_allclose(part.base_response * part.factors.prod(axis=1), 100 * np.exp(0.4 * x))
    row = pd.DataFrame({"x": [1.0], "a": [1.0], "b": [2.0]})
    assert_allclose(study["mid"].surrogate.predict(row), np.log(100) + 0.8, atol=1e-3)
    assert list(study.parts) == ["frequency"]
    assert study.checks["spread"].section.title in study.to_html(tmp_path / "p.html").read_text(
        "utf-8"
    )


def test_the_second_format_opens_with_every_class():
    # The scores of the three classes are 0, x and 2 x.
    study = xk.load(FIXTURE.with_name("format-2-outputs.xaikit"))
    found = [study[label]["shapley"].attributions.values["x"] for label in range(3)]
    assert_allclose(found, np.outer([-1, 0, 1], np.arange(4) - 1.5), atol=1e-12)
