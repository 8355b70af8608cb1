import sys

import pytest

from pulsegate.cli.engine import spark_context
from pulsegate.common.errors import InputError
from tests.support.command import finished
from tests.support.mosquitto import free_port
from tests.support.spark import QUICK_JVM, needs_java, standalone_cluster
from tests.support.tables import patients

# In one process, so that the commands share a JVM.
EACH_LINE = """
import contextlib, sys
from pulsegate.cli import main
_, engine, *lines = sys.argv
for number, line in enumerate(lines):
    with open(f"{engine}-{number}.txt", "w") as file, contextlib.redirect_stdout(file):
        sys.argv = ["pulsegate", *line.split(), "--engine", engine]
        try:
            main()
        except SystemExit as ending:
            print("status", ending.code)
"""


@needs_java
@pytest.mark.timeout(600)
def test_each_command_prints_the_same_on_both_engines(tmp_path, recordings):
    patients(300).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "ward").symlink_to(recordings)
    lines = [
        "train table.csv --model eho-rbm --out bundle --force --swarm-rows 100",
        "predict table.csv --bundle bundle",
        "analyze ward --rate 250 --kind ecg --json",
    ]
    options = {
        "command": [sys.executable, "-c", EACH_LINE],
        "cwd": tmp_path,
        "env": {"_JAVA_OPTIONS": QUICK_JVM},
    }
    warnings = [
        finished(tmp_path, engine, *lines, **options)[1].splitlines() for engine in ("local", "spark")
    ]
    for number, (status, line_count) in enumerate([(0, 5), (0, 302), (2, 10)]):
        printed = (tmp_path / f"spark-{number}.txt").read_text()
        assert printed == (tmp_path / f"local-{number}.txt").read_text()
        assert printed.endswith(f"status {status}\n") and printed.count("\n") >= line_count
    assert [
        line for line in warnings[1] if not line.startswith(("Picked up", "WARNING: Using incub"))
    ] == warnings[0]


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ("sys.modules['pyspark'] = None", "pip install '.[spark]'"),
        ("os.environ.pop('JAVA_HOME', ''); os.environ['PATH'] = ''", "sudo apt install openjdk"),
    ],
)
def test_what_is_missing_gets_one_line(tmp_path, recordings, setup, advice):
    script = f"import os, sys; {setup}; from pulsegate.cli import main; main()"
    status, output = finished(
        tmp_path, "analyze", recordings, "--engine", "spark", command=[sys.executable, "-c", script]
    )
    assert status == 2 and output.count("\n") == 1 and advice in output


@needs_java
@pytest.mark.parametrize(
    ("engine", "master", "problem"),
    [
        ("local", "local[2]", "--engine spark"),
        ("spark", "127.0.0.1:7077", "not a Spark master"),
        (None, "spark://127.0.0.1:{port}", "no Spark master answers"),
    ],
)
def test_a_wrong_master_is_refused_before_spark_starts(engine, master, problem):
    with pytest.raises(InputError, match=problem), spark_context(engine, master.format(port=free_port())):
        pass


# The master is on loopback, but is taken for one on another machine.
AS_IF_REMOTE = """
from pulsegate.analysis.spark import session
from pulsegate.cli import main
session._address_toward = lambda master: "elsewhere"
main()
"""
ENCRYPTED = "spark.authenticate true\nspark.authenticate.secret swordfish\nspark.network.crypto.enabled true"


@needs_java
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("defaults", "is_refused"),
    [("", True), (ENCRYPTED, False), ("spark.pulsegate.allowPlaintext true", False)],
)
def test_data_goes_to_another_machine_only_encrypted_or_with_consent(tmp_path, bundle, defaults, is_refused):
    (tmp_path / "spark-defaults.conf").write_text(defaults)
    patients(5).to_csv(table := tmp_path / "table.csv", index=False)
    env = {"SPARK_CONF_DIR": str(tmp_path), "JAVA_TOOL_OPTIONS": QUICK_JVM}
    env |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
    with standalone_cluster(tmp_path, [] if is_refused else ["only"], env) as cluster:
        arguments = "predict", table, "--bundle", bundle, "--master", cluster.url
        status, output = finished(tmp_path, *arguments, command=[sys.executable, "-c", AS_IF_REMOTE], env=env)
    assert (status, "unencrypted" in output, "prediction" in output) == (
        2 * is_refused,
        is_refused,
        not is_refused,
    )
