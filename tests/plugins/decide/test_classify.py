"""The stage `classify`, and its table of examples."""

import csv

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit

import tomoloom
from tomoloom import Note, Scene, Value
from tomoloom.testing import apply
from tomoloom_plugins.decide.classifier import default_features
from tomoloom_plugins.decide.classify import Classify
from tomoloom_plugins.decide.examples import ExampleTable


def defects(count, seed):
    """Their table, their classes, and their true probability of being a crack."""
    random = np.random.default_rng(seed)
    table = {"volume_mm3": random.lognormal(0, 1, count), "sphericity": random.uniform(0.3, 1, count)}
    chance = expit(14 * (0.6 - table["sphericity"]) + np.log(table["volume_mm3"]))
    return table, np.where(random.random(count) < chance, "crack", "pore"), chance


def measured(table):
    columns = {f"defect_{name}": xr.DataArray(column, dims="defect") for name, column in table.items()}
    return Scene().updated({**columns, "defect_count": Value(len(table["sphericity"]))})


@pytest.fixture
def examples(tmp_path):
    table, classes, _ = defects(400, 0)
    with (tmp_path / "examples.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*table, "class"], *zip(*table.values(), classes, strict=True)])
    return tmp_path / "examples.csv"


@pytest.mark.parametrize("method", ["forest", "svm", "neighbors", "tree"])
def test_probabilities_are_calibrated(method, examples):
    table, _, chance = defects(500, 1)
    scene = apply(Classify(examples=examples, method=method), measured(table))
    found = scene["defect_probability_crack"].values
    assert np.corrcoef(found, chance)[0, 1] > 0.9
    for third in np.array_split(np.argsort(found), 3):
        assert found[third].mean() == pytest.approx(chance[third].mean(), abs=0.1)
    law = stats.poisson_binom(found[:60])
    few = apply(Classify(examples=examples, method=method), measured({name: table[name][:60] for name in table}))
    assert few["crack_count"] == Value(*law.ppf([0.5, 0.05, 0.95]))
    np.testing.assert_allclose(few["defect_probability_crack"], found[:60])


def test_without_defects_nothing_is_a_crack(examples):
    scene = apply(Classify(examples=examples), measured(defects(0, 0)[0]))
    assert scene["crack_count"] == Value(0, 0, 0)
    assert scene["crack_probability"] == Value(0)


def test_examples_as_a_spreadsheet_saves_them(tmp_path):
    text = "\ufeffLot 7\r\nGap mm;Sphericity; Class ;\r\n;0,5;Cold shut;\r\n;;;\r\n1,5;0,75;\r\n2;1;PORE\r\n"
    (tmp_path / "saved.csv").write_text(text, "utf-8", newline="")
    read = ExampleTable.read(tmp_path / "saved.csv")
    assert read.classes.tolist() == ["cold_shut", "pore"]
    assert read.column("gap_mm").tolist() == [np.inf, 2]
    assert read.column("sphericity").tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sphericity\n1\n", "column `class`"),
        ("sphericity,class\n1,a\n1,b\n", "1 of `a`"),
        ("volume_px3,class\n" + "1,a\n2,b\n" * 3, "this scan has `volume_mm3`"),
        ("weight,class\n" + "1,a\n2,b\n" * 3, "no column of the defect table"),
        ("sphericity,class\n" + "1,a\n2,b\n" * 3 + "round,a", "line 8"),
        ("sphericity,class\n" + "1,defect\n2,b\n" * 3, "cannot be named `defect`"),
        ("volume_mm3,spericity,class\n" + "1,1,a\n2,2,b\n" * 3, "Did you mean `sphericity`"),
        ("volume,sphericity,class\n" + "1,1,a\n2,2,b\n" * 3, "Did you mean `volume_mm3`"),
        ("sphericity,class\n" + "1,a\n2,b\n3,?\n" * 3, "line 4: the class '.' has no letter"),
        ("sphericity,class\n" + "1,A+\n2,A-\n3,B\n" * 3, "would both be `a`"),
        ("sphericity,class\n" + "1,a\n2,b\n3,gro\ufffd\n" * 3, "lost letters"),
        ("sphericity,class,remark\n" + "1,a,\n2,b,\n" * 3 + '1,a,"big\n2,b,\n', "line 8: a quotation mark"),
        ("defect,sphericity,class\n" + "#1,1,a\n#2,2,b\n" * 3, "start with #"),
    ],
)
def test_faulty_examples(text, words, tmp_path):
    (tmp_path / "bad.csv").write_text(text, "utf-8")
    with pytest.raises(tomoloom.InputError, match=words):
        Classify(examples=tmp_path / "bad.csv").describe(measured(defects(0, 0)[0]))


ROWS = "1,a\n2,b\n" * 3


def notes_on(content, folder, **parameters):
    (folder / "graded.csv").write_bytes(content)
    scene = apply(Classify(examples=folder / "graded.csv", **parameters), measured(defects(0, 0)[0]))
    return [fact.text for fact in scene.facts.values() if isinstance(fact, Note)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"sphericity,class\n{ROWS}3,\n4\n", "8, 9."),
        (f"sphericity,class\n{ROWS}#3,a\n", "8."),
        (f"3,a\nsphericity,class\n{ROWS}", "1."),
        ("sphericity,class\n" + ROWS + "3,\n" * 7, "8, 9, 10, 11, 12 and 2 more."),
        ("sphericity,class,weight\n" + ROWS.replace("\n", ",5\n"), "`weight`."),
        ("sphericity,class,\n" + ROWS.replace("\n", ",5\n"), "no name: 3."),
    ],
)
def test_what_is_left_out_of_the_examples_is_noted(text, words, tmp_path):
    (note,) = notes_on(text.encode(), tmp_path)
    assert note.endswith(words)


@pytest.mark.parametrize(
    "text",
    [
        f"Lot 7\n\nsphericity,class\n{ROWS},\n\n# the end\n",
        "defect,case,sphericity,class\n" + '1,"two\nlines",1,Cold shut\n2,x,1,cold-shut\n3,x,2,pöre\n' * 3,
    ],
)
def test_titles_blank_rows_and_spellings_of_one_class_need_no_note(text, tmp_path):
    assert notes_on(text.encode(), tmp_path) == []


def test_whoever_lists_the_features_has_chosen_the_columns(tmp_path):
    text = "sphericity,class,volume\n" + ROWS.replace("\n", ",5\n")
    assert notes_on(text.encode(), tmp_path, features=["sphericity"]) == []


def test_a_class_in_a_code_page_is_not_misread_in_silence(tmp_path):
    content = ("sphericity,class\n" + ROWS + "3,раковина\n" * 3).encode("cp1251")
    try:
        (message,) = notes_on(content, tmp_path)
    except tomoloom.InputError as refusal:
        message = str(refusal)
    assert "as UTF-8" in message


def test_codes_and_places_are_no_features_by_default():
    assert default_features(["volume_mm3", "z_mm", "region", "body", "kind", "open"]) == ["volume_mm3", "open"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_class_names_keep_their_letters_however_they_were_saved(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("sphericity,class\n0.9,Lünker\n0.4,Lönker\n", encoding)
    assert ExampleTable.read(tmp_path / "a.csv").classes.tolist() == ["lünker", "lönker"]
