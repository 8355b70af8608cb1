import sys

import pytest

from pulsegate.cli.engine import spark_context
from pulsegate.common.errors import InputError
from tests.support.command import finished
from tests.support.mosquitto import free_port
from tests.support.spark import QUICK_JVM, needs_java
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
