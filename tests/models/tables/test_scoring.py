import csv
import io
import subprocess
import sys

import msgspec
import numpy as np
import pandas as pd
import pytest

from pulsegate.common.errors import InputError
from pulsegate.models.bundle import Bundle, BundleError, load_bundle
from pulsegate.models.lab.training import write_table_bundle
from pulsegate.models.tables import reading, writing
from pulsegate.models.tables.dataset import from_frame
from pulsegate.models.tables.layouts import UCI_HEART
from pulsegate.models.tables.predict import Predictor
from pulsegate.models.tables.scorer import TableScorer
from tests.support.tables import patients, quick_system

TABLE = patients()
DATASET = from_frame(TABLE)


@pytest.fixture(scope="module")
def model():
    return quick_system("eho-rbm").fit(DATASET.features, DATASET.labels)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    write_table_bundle(folder, model, DATASET, name="test", training_data=["made up"])
    return folder


@pytest.fixture
def scorer(folder):
    return TableScorer(load_bundle(folder))


def write_file(batches, path):
    with writing.whole_file(path) as file:
        writing.writer_for(path)(batches, file)


READERS = {".csv": pd.read_csv, ".parquet": pd.read_parquet, ".jsonl": lambda p: pd.read_json(p, lines=True)}


@pytest.mark.parametrize("suffix", READERS)
def test_a_row_without_any_input_gets_no_prediction(scorer, tmp_path, suffix):
    pd.concat([TABLE[:1].assign(id="a"), pd.DataFrame({"id": ["b"]})]).to_csv(
        tmp_path / "in.csv", index=False
    )
    write_file(Predictor(scorer).score_file(tmp_path / "in.csv"), out := tmp_path / f"out{suffix}")
    results = READERS[suffix](out)[["prediction", "p_healthy", "p_ill"]]
    assert results.isna().to_numpy().tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize("with_uci_columns", [True, False])
@pytest.mark.parametrize(("per_mg_dl", "stray"), [(1, 6.2), (1 / 38.67, 240)])
def test_a_cholesterol_in_the_other_unit_is_missing(with_uci_columns, per_mg_dl, stray):
    others = {column.name: (column.categories or [60])[0] for column in UCI_HEART} if with_uci_columns else {}
    table = pd.DataFrame(others | {"chol": np.linspace(150.5, 350, 40) * per_mg_dl, "target": [0, 1] * 20})
    chol = next(column for column in from_frame(table).schema.columns if column.name == "chol")
    assert np.isnan(chol.value(stray)) and chol.value(200 * per_mg_dl) == 200 * per_mg_dl


def test_one_row_scores_like_the_estimator_and_names_what_it_lacked(scorer, model):
    score = scorer.score_row(
        {"Pressure": 170, "smoker": True, "pain": " Sharp", "age": None, "colour": "red"}
    )
    expected = model.predict_proba([[np.nan, 170, np.nan, 1, 0, 0, 1]])[0]
    assert score.probabilities == pytest.approx({"healthy": expected[0], "ill": expected[1]}, abs=1e-4)
    assert (score.label, score.missing) == ("ill", ("age", "shoe"))


@pytest.mark.parametrize("suffix", READERS)
def test_a_file_scores_like_the_estimator_however_it_is_cut(scorer, model, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(reading, "BATCH_CELLS", 50)
    TABLE.iloc[:, ::-1].to_csv(tmp_path / "in.csv", index=False, sep=";", decimal=",")
    write_file(Predictor(scorer).score_file(tmp_path / "in.csv"), out := tmp_path / f"out{suffix}")
    results = READERS[suffix](out)
    assert list(results.row) == list(range(1, 161))
    assert (
        np.abs(results[["p_healthy", "p_ill"]].to_numpy() - model.predict_proba(DATASET.features)).max()
        < 1e-4
    )
    assert list(results.prediction == "ill") == list(model.predict(DATASET.features))
    assert list(results.missing_inputs) == list(TABLE.age.isna())


def test_identifiers_come_through_as_text(scorer, tmp_path):
    TABLE[:5].assign(id=["007", "=1+1", 'a,"b"', "-3", None]).to_csv(tmp_path / "in.csv", index=False)
    writing.write_csv(Predictor(scorer).score_file(tmp_path / "in.csv"), out := io.BytesIO())
    rows = csv.DictReader(io.StringIO(out.getvalue().decode()))
    assert [row["id"] for row in rows] == ["007", "'=1+1", 'a,"b"', "-3", ""]


def test_an_identifier_cannot_start_a_row_of_its_own(scorer):
    writing.write_csv([Predictor(scorer).score_frame(TABLE[:1].assign(id="a\r=1"))], out := io.BytesIO())
    assert [row["id"] for row in csv.DictReader(io.StringIO(out.getvalue().decode(), None))] == ["a\n=1"]


@pytest.mark.parametrize("label", ["Total", "TOTAL:", "Grand Total", "mean", "Summe"])
def test_a_row_that_sums_up_is_no_patient(scorer, tmp_path, label):
    table = TABLE[:12].set_axis([f"P{n}" for n in range(12)])
    table.loc[label] = table.sum(numeric_only=True)
    table.to_csv(tmp_path / "in.csv", index_label="patient")
    assert list(pd.concat(Predictor(scorer).score_file(tmp_path / "in.csv")).patient) == list(
        table.index[:12]
    )


def test_a_category_called_average_keeps_its_rows(scorer, tmp_path):
    TABLE[:12].set_axis(["good", "average", "poor"] * 4).to_csv(tmp_path / "in.csv", index_label="diet")
    assert len(pd.concat(Predictor(scorer).score_file(tmp_path / "in.csv"))) == 12


def test_sums_without_a_label_get_no_prediction(tmp_path):
    table = TABLE.rename(columns={"pressure": "systolic"}).assign(pulse=60 + np.arange(160) % 40)
    dataset = from_frame(table)
    system = quick_system("mabc-knn").fit(dataset.features, dataset.labels)
    write_table_bundle(tmp_path, system, dataset, name="knn", training_data=[])
    table = pd.concat([table[:12], table[:12].sum(numeric_only=True).to_frame().T])
    results = Predictor(TableScorer(load_bundle(tmp_path))).score_frame(table)
    assert list(results.prediction.isna()) == [False] * 12 + [True]


def test_a_bad_row_leaves_the_earlier_output_as_it_was(scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CELLS", 50)
    (tmp_path / "in.csv").write_text(TABLE.to_csv(index=False) + "50,high,40,no,dull,ill")
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(InputError, match=r"in\.csv: in data row 161, pressure is 'high'"):
        write_file(Predictor(scorer).score_file(tmp_path / "in.csv"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_absent_columns_need_consent_and_new_categories_are_reported(scorer):
    table = TABLE[:1].drop(columns="shoe").assign(pain="burning", age=50)
    with pytest.raises(InputError, match="lacks the columns shoe"):
        Predictor(scorer).score_frame(table)
    predictor = Predictor(scorer, allow_absent_columns=True)
    assert list(predictor.score_frame(table).missing_inputs) == [2]
    assert "'burning'" in predictor.warnings()[1]


@pytest.mark.parametrize(
    ("known", "prediction"),
    [
        ({"age": 50, "pressure": 100, "smoker": "no", "pain": "none"}, "healthy"),
        ({"pressure": 100, "smoker": "no"}, None),
        ({"age": 50, "shoe": 41, "smoker": "no", "pain": "none"}, None),
        ({"pressure": 175, "smoker": "yes"}, "ill"),
    ],
)
def test_nobody_is_called_healthy_on_too_few_inputs(folder, known, prediction):
    bundle = load_bundle(folder)
    bundle.manifest.preprocessing["feeding"]["main_columns"] = ["pressure"]
    predictor = Predictor(TableScorer(bundle), allow_absent_columns=True)
    (row,) = predictor.score_frame(pd.DataFrame([known])).itertuples()
    assert (None if pd.isna(row.prediction) else row.prediction) == prediction
    assert (row.p_ill > 0.5) == (prediction == "ill")


def test_another_coding_of_a_uci_column_is_refused():
    with pytest.raises(InputError, match="cp is '0', but its codes are 1, 2, 3, 4"):
        UCI_HEART[2].value(0)


@pytest.mark.parametrize("change", [{"task": "ecg"}, {"labels": ["one"]}, {"preprocessing": {}}])
def test_a_bundle_that_does_not_fit_is_refused(folder, change):
    bundle = load_bundle(folder)
    with pytest.raises(BundleError):
        TableScorer(Bundle(msgspec.structs.replace(bundle.manifest, **change), bundle.graphs))


def test_scoring_needs_only_the_core_install_and_one_row_not_even_pandas(folder, tmp_path):
    TABLE.to_csv(tmp_path / "in.csv", index=False)
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["sklearn", "torch", "onnx", "imblearn", "pyarrow"]))
from pathlib import Path
from pulsegate.models.bundle import load_bundle
from pulsegate.models.tables.scorer import TableScorer
TableScorer(load_bundle(Path({str(folder)!r}))).score_row({{"age": 50}})
assert not {{"pandas", "scipy"}} & set(sys.modules)
from pulsegate.cli import main
main()
"""
    arguments = ["predict", tmp_path / "in.csv", "--bundle", folder]
    assert len(subprocess.check_output([sys.executable, "-c", script, *arguments]).splitlines()) == 161
