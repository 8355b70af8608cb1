import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import ExtraTreesClassifier

from pulsegate.common.errors import InputError
from pulsegate.models.bundle import Graph
from pulsegate.models.lab.evaluation import audit, evaluate
from pulsegate.models.lab.evaluation.folds import group_folds, stratified_folds
from pulsegate.models.lab.evaluation.metrics import score
from pulsegate.models.lab.papers import experiments_in, measure, to_markdown
from pulsegate.models.lab.systems import SYSTEM_NAMES, make_system
from pulsegate.models.tables.dataset import from_frame, load_dataset
from tests.support.tables import patients, quick_system

MEMORISER = ExtraTreesClassifier(5, random_state=0)


def auc(dataset, estimator=MEMORISER, **options):
    return evaluate(dataset, estimator, with_baselines=False, jobs=1, **options).outcome.mean("auc")


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_equal_scikit_learns(classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=200)
    chances = rng.integers(1, 5, (200, classes)) + 2.0 * np.eye(classes)[labels]
    chances /= chances.sum(axis=1, keepdims=True)
    guesses, average = chances.argmax(axis=1), "binary" if classes == 2 else "macro"
    expected = {
        "accuracy": metrics.accuracy_score(labels, guesses),
        "auc": metrics.roc_auc_score(labels, chances[:, 1] if classes == 2 else chances, multi_class="ovr"),
        "precision": metrics.precision_score(labels, guesses, average=average),
        "recall": metrics.recall_score(labels, guesses, average=average),
        "f1": metrics.f1_score(labels, guesses, average=average),
        "mcc": metrics.matthews_corrcoef(labels, guesses),
        "log_loss": metrics.log_loss(labels, chances),
        "brier": metrics.brier_score_loss(labels, chances, scale_by_half=True),
    }
    assert {name: score(labels, chances)[name] for name in expected} == pytest.approx(expected)


def test_specificity_npv_and_calibration_by_hand():
    ill = np.array([0.1, 0.1, 0.1, 0.9, 0.9])
    scores = score(np.array([0, 0, 1, 0, 1]), np.column_stack([1 - ill, ill]))
    assert (scores["specificity"], scores["npv"]) == pytest.approx((2 / 3, 2 / 3))
    assert scores["calibration_error"] == pytest.approx((3 * (1 / 3 - 0.1) + 2 * 0.4) / 5)


def test_copied_rows_score_like_the_distinct_rows():
    table = patients()
    copied = from_frame(pd.concat([table, table.sample(400, replace=True, random_state=0)]))
    assert auc(copied) == auc(from_frame(table))
    assert "400 of 560 rows duplicate" in audit(copied).warnings[0]


def test_repeats_in_a_coarse_table_are_different_people():
    audited = audit(from_frame(patients()[["smoker", "pain", "outcome"]]))
    assert len(set(audited.families)) == 160 and "chance" in audited.warnings[0]


def test_a_persons_visits_and_contradicting_copies_stay_in_one_fold():
    first = patients(100).assign(patient_id=range(100))
    second = first.assign(shoe=first.shoe + 0.01)
    contradicting = first[:20].assign(patient_id=range(100, 120), outcome="ill")
    audited = audit(from_frame(pd.concat([first, second, contradicting])))
    pressures, folds = audited.dataset.features[:, 1:3].round(1), stratified_folds(audited, 10, 1, 0)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(pressures)))
    for fold in folds:
        assert not set(audited.dataset.people[fold.train]) & set(audited.dataset.people[fold.test])
        assert not set(map(tuple, pressures[fold.train])) & set(map(tuple, pressures[fold.test]))
        assert len(fold.train) + len(fold.test) == len(pressures)


def test_a_rare_class_is_in_every_fold():
    audited = audit(from_frame(patients().assign(outcome=["ill"] * 4 + ["healthy"] * 156)))
    assert [audited.dataset.labels[fold.test].sum() for fold in stratified_folds(audited, 10, 1, 0)] == [
        1
    ] * 4


def test_leaving_a_group_out_copes_with_a_group_of_one_class():
    table = patients().assign(site=np.repeat(["north", "south", "east", "west"], 40))
    dataset = from_frame(table[(table.site != "west") | (table.outcome == "ill")], group="Site")
    assert set(dataset.groups[group_folds(audit(dataset))[0].train]) == {1, 2, 3}
    result = evaluate(dataset, MEMORISER, by_group=True, with_baselines=False).to_json()
    assert result["groups"]["west"]["auc"]["mean"] is None and result["auc"]["mean"] > 0.7
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize("leak", ["number", "word", "gap"])
def test_warns_of_a_column_that_gives_the_label_away(leak):
    table = patients()
    ill = table.outcome == "ill"
    columns = {
        "number": 30 * ill + table.shoe,
        "word": np.where(ill, "stent", "home"),
        "gap": table.shoe.where(ill),
    }
    assert audit(from_frame(table)).warnings == ()
    (warning,) = audit(from_frame(table.assign(treatment=columns[leak]))).warnings
    assert "treatment alone gives the label away" in warning


def test_refuses_too_few_rows():
    with pytest.raises(InputError, match="too few rows: the table has 12"):
        audit(from_frame(patients(12)))
    with pytest.raises(InputError, match="'ill' has 2"):
        audit(from_frame(patients().assign(outcome=["ill"] * 2 + ["healthy"] * 158)))


@pytest.mark.parametrize("name", SYSTEM_NAMES)
def test_shuffled_labels_score_near_chance(name):
    dataset = from_frame(patients(400))
    shuffled = replace(dataset, labels=np.random.default_rng(0).permutation(dataset.labels))
    assert auc(shuffled, quick_system(name), folds=2) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", SYSTEM_NAMES)
def test_every_ablation_trains(name):
    dataset, system = from_frame(patients(60)[["pressure", "smoker", "outcome"]]), quick_system(name)
    for change in system.ablations.values():
        ablated = quick_system(name).set_params(**change).fit(dataset.features, dataset.labels)
        assert metrics.roc_auc_score(dataset.labels, ablated.predict_proba(dataset.features)[:, 1]) > 0.6


def test_the_kaggle_copies_score_alike_and_are_called_inverted(data_dir):
    copies = [load_dataset([data_dir / "tables" / f"kaggle_heart_{rows}.csv"]) for rows in (303, 1025)]
    assert [len(audit(copy).families) for copy in copies] == [302, 302]
    assert all(copy.class_names == ("1", "0") and "inverted" in copy.warnings[-1] for copy in copies)
    assert auc(copies[0], make_system("eho-rbm")) == pytest.approx(
        auc(copies[1], make_system("eho-rbm")), abs=0.02
    )


def test_a_papers_table_is_redrawn_with_its_leaks(data_dir, tmp_path):
    (tmp_path / "processed.hungarian.data").symlink_to(data_dir / "tables" / "processed.hungarian.data")
    (experiment,), absent = experiments_in(tmp_path, "bso-anfis")
    result = measure(experiment, tmp_path, jobs=1, repeats=1)
    assert "framingham.csv" in absent
    assert result.default.mean("auc") > result.baselines["logistic_regression"].mean("auc") - 0.015
    assert result.leaks["Cleaned by label"].mean("accuracy") > result.default.mean("accuracy") + 0.05
    assert f"| `bso-anfis` | Hungarian | 99.1 | {100 * result.default.mean('accuracy'):.1f} /" in to_markdown(
        [result]
    )


def test_the_examples_of_the_api_page_run(data_dir, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/lab/python.md").read_text()
    (tmp_path / "processed.cleveland.data").symlink_to(data_dir / "tables" / "processed.cleveland.data")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    assert "chol" in names["score"].missing and names["result"].cost < 0.1
    assert Graph(names["onnx_bytes"]).output_names == ["probabilities"]
