"""Spark against the local engine, on a real master with two workers."""

import io
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pulsegate.analysis.batch import Job, run_job
from pulsegate.analysis.sources import find_recordings
from pulsegate.analysis.spark.analyze import run_jobs_on_spark
from pulsegate.analysis.spark.predict import predict_on_spark
from pulsegate.analysis.spark.session import open_spark
from pulsegate.analysis.spark.train import SparkStages, move_to_spark
from pulsegate.common.errors import InputError
from pulsegate.models.bundle import load_bundle
from pulsegate.models.lab.networks.gated import GatedNetwork
from pulsegate.models.lab.networks.population import Rows, mean_loss
from pulsegate.models.lab.stages.resampling import k_means
from pulsegate.models.lab.stages.scaling import ColumnScaler, summarise
from pulsegate.models.tables.dataset import from_frame
from pulsegate.models.tables.predict import Predictor
from pulsegate.models.tables.scorer import TableScorer
from pulsegate.models.tables.writing import write_csv, write_json_lines, write_parquet
from tests.support.mosquitto import wait_until
from tests.support.spark import QUICK_JVM, kill, needs_java, standalone_cluster
from tests.support.tables import patients, quick_system

pytestmark = [
    needs_java,
    pytest.mark.timeout(600),
    # PySpark leaves its JVM and some sockets to the garbage collector.
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:PySpark does not yet fully support pandas"),
]

TABLE = patients(3000, 1).assign(patient_id=pd.array([None, *range(2999)], "Int64"))
TABLE.loc[[1700, 2900], "pain"] = "burning", "aching"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with standalone_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def spark(cluster):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", QUICK_JVM)
        with open_spark(cluster.url) as spark:
            wait_until(lambda: executors(spark) == 2, 170)
            yield spark


def executors(spark):
    return len(spark._jsc.sc().statusTracker().getExecutorInfos()) - 1


def predicted(bundle, table, write, spark=None, piece_bytes=None, file=None):
    predictor, file = Predictor(TableScorer(load_bundle(bundle))), file or io.BytesIO()
    if spark:
        predict_on_spark(spark, predictor, bundle, table, write, file, piece_bytes)
    else:
        write(predictor.score_file(table), file)
    content = pd.read_parquet(file).astype(str).to_csv() if write is write_parquet else file.getvalue()
    return content, predictor.warnings()


@pytest.mark.parametrize(
    ("name", "write", "piece_bytes"),
    [
        ("table.csv", write_csv, None),
        ("table.csv", write_csv, 23_456),
        ("table.csv", write_parquet, 50_000),
        ("notes.csv", write_csv, 70_000),
        ("table.parquet", write_json_lines, 1),
    ],
)
def test_predictions_are_equal_for_any_pieces(spark, bundle, tmp_path, name, write, piece_bytes):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    TABLE.assign(notes="first line\n" * 4).to_csv(tmp_path / "notes.csv", index=False)
    TABLE.to_parquet(tmp_path / "table.parquet", row_group_size=700)
    expected = predicted(bundle, tmp_path / name, write)
    assert predicted(bundle, tmp_path / name, write, spark, piece_bytes) == expected
    assert len(expected[0].splitlines()) >= 3000 and "burning" in expected[1][1]


def test_a_driver_beside_its_master_stays_on_loopback_without_a_web_page(spark):
    assert spark.getConf().get("spark.driver.bindAddress") == "127.0.0.1" and spark.uiWebUrl is None


def test_a_bad_cell_is_named_by_its_row_in_the_whole_table(spark, bundle, tmp_path):
    table = TABLE.astype({"pressure": object})
    table.loc[[2500, 2990], "pressure"] = "high"
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(InputError, match="in data row 2501, pressure is 'high'"):
        predicted(bundle, tmp_path / "table.csv", write_csv, spark, 30_000)


@pytest.mark.parametrize("shards", [1, 3])
def test_each_training_stage_is_equal_for_any_shards(spark, shards):
    dataset, stages = from_frame(patients(13_000)), SparkStages(spark, shards)
    np.testing.assert_equal(vars(stages.summarise(dataset.features)), vars(summarise(dataset.features)))

    scaled = ColumnScaler().fit_transform(dataset.features)
    coded = scaled[:500, 2:]
    np.testing.assert_array_equal(stages.cluster(coded, 8, shards), k_means(coded, 8, shards))

    network, rows = GatedNetwork(scaled.shape[1], (16,), 2), Rows.of(scaled, dataset.labels)
    swarm = np.stack([network.random_weights(seed) for seed in range(20)])
    np.testing.assert_array_equal(stages.mean_loss(network, rows)(swarm), mean_loss(network, rows)(swarm))


def test_a_whole_system_trains_to_the_same_graph(spark):
    dataset = from_frame(patients(1500))
    here, there = (quick_system("attgru-hmsi").set_params(gradient=False, swarm_rows=None) for _ in range(2))
    move_to_spark(spark, there)
    assert all(getattr(there, hook) != getattr(here, hook) for hook in ("summariser", "clusterer", "scorer"))
    graphs = [system.fit(dataset.features, dataset.labels).to_onnx() for system in (here, there)]
    assert graphs[0] == graphs[1]


def test_killing_a_worker_in_the_middle_of_all_three_jobs_changes_nothing(
    spark, cluster, bundle, recordings, tmp_path, monkeypatch
):
    def worker_of_task(_):
        time.sleep(0.2)
        return Path.cwd()  # Each executor has its own.

    assert len(set(spark.parallelize(range(4), 4).map(worker_of_task).collect())) == 2

    class Fatal(io.BytesIO):
        def writelines(self, texts):
            self.write(next(texts))
            kill(cluster.workers[0])  # It holds scored pieces, and a shard of the swarm's rows.
            super().writelines(texts)

    dataset = from_frame(patients(4000))
    rows = Rows.of(ColumnScaler().fit_transform(dataset.features), dataset.labels)
    network = GatedNetwork(rows.features.shape[1], (16,), 2)
    swarm, objective = network.random_weights(0)[None], SparkStages(spark, 4).mean_loss(network, rows)
    loss_before = objective(swarm)
    monkeypatch.chdir(recordings)
    job, files = Job(kind="ecg", rate_hz=250), find_recordings(["."])
    table = tmp_path / "table.csv"
    TABLE.to_csv(table, index=False)

    with run_jobs_on_spark(spark, job, files) as outcomes:
        first = next(outcomes)
        assert predicted(bundle, table, write_csv, spark, 10_000, Fatal()) == predicted(
            bundle, table, write_csv
        )
        assert [first, *outcomes] == [run_job(job, file) for file in files]
    assert first[0].result.heart_rate_bpm > 0
    assert objective(swarm) == loss_before
    wait_until(lambda: executors(spark) == 1)
