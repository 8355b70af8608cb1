import base64
import json
import re
from xml.etree import ElementTree

import onnx
import pytest
from typer.testing import CliRunner

from pulsegate.cli import build_app
from pulsegate.common.errors import InputError
from tests.support.tables import patients

MARKUP = "<script>$\\x$"


def run(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def table(tmp_path):
    rows = patients(90).rename(columns={"shoe": MARKUP}).assign(id=range(90))
    rows.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_evaluate_prints_only_json_and_writes_a_report_in_which_text_stays_text(table, tmp_path):
    ran = run(
        "evaluate", table, "--model", "bso-anfis", "--folds", 2, "--json", "--report", tmp_path / "r.html"
    )
    result = json.loads(ran.stdout)
    assert (result["model"], result["rows"], result["positive_class"]) == ("bso-anfis", 90, "ill")
    assert set(result["auc"]) == set(result["calibration_error"]) == {"mean", "sd"}
    assert result["auc"]["mean"] > 0.8 and result["baselines"]["majority"]["auc"]["mean"] == 0.5
    assert len(result["baselines"]) == 8 and "identifier" in result["warnings"][0]
    assert result["warnings"][0] in ran.stderr

    page = (tmp_path / "r.html").read_text()
    charts = [ElementTree.fromstring(base64.b64decode(svg)) for svg in re.findall(r'base64,([^"]+)', page)]
    assert len(charts) == 6 and MARKUP in "".join(charts[4].itertext())
    assert "<script" not in page and "&lt;script&gt;" in page and "beetle swarm" in page


def test_one_seed_one_result_in_any_number_of_processes(table):
    command = "evaluate", table, "--model", "eho-rbm", "--folds", 2, "--no-baselines", "--seed"
    first, parallel, other = (run(*command, *rest).stdout for rest in ([1], [1, "--jobs", 2], [2]))
    assert first == parallel and first.split("\n\n")[1] != other.split("\n\n")[1]


@pytest.mark.parametrize(("options", "holds_rows"), [([], False), (["--as-published"], True)])
def test_a_knn_bundle_holds_rows_only_as_published(table, tmp_path, options, holds_rows):
    run("train", table, "--model", "mabc-knn", "--out", tmp_path / "b", *options)
    constants = onnx.load(tmp_path / "b/model.onnx").graph.initializer
    most_points = max(max(constant.dims, default=0) for constant in constants)
    assert most_points >= 90 if holds_rows else most_points <= 90 // 5


def test_a_class_too_small_for_a_group_is_refused(tmp_path):
    patients(90).assign(outcome=["ill"] * 4 + ["healthy"] * 86).to_csv(tmp_path / "few.csv", index=False)
    with pytest.raises(InputError, match="'ill' has only 4 rows"):
        run("train", tmp_path / "few.csv", "--model", "mabc-knn", "--out", tmp_path / "b")


def test_train_then_predict(table, tmp_path):
    trained = json.loads(run("train", table, "--model", "mabc-knn", "--out", tmp_path / "b", "--json").stdout)
    assert trained["scores"]["auc"] > 0.75 and "at least 5 rows" in trained["notes"][-1]
    rows = map(json.loads, run("predict", table, "--bundle", tmp_path / "b", "--json").stdout.splitlines())
    assert ([row["prediction"] for row in rows] == patients(90).outcome).mean() > 0.7

    with pytest.raises(InputError, match="holds a bundle already"):
        run("train", table, "--model", "eho-rbm", "--out", tmp_path / "b")
    with pytest.raises(InputError, match="is the table itself"):
        run("predict", table, "--bundle", tmp_path / "b", "--out", table, "--force")
