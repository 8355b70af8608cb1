"""A real Spark standalone cluster on loopback: a master and two workers with one core each."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyspark
import pytest

from tests.support.mosquitto import free_port, wait_until

SPARK_HOME = Path(pyspark.__file__).parent
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")


@dataclass
class Cluster:
    url: str
    workers: list


def kill(process):
    """With its executor, as when its machine loses power."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def standalone_cluster(folder, workers=("first", "second"), env=None):
    port, processes = free_port(), []
    url = f"spark://127.0.0.1:{port}"
    environment = (
        os.environ
        | (env or {})
        | {
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(folder),
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
            "JAVA_TOOL_OPTIONS": QUICK_JVM,
        }
    )

    def start(name, kind, options):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1"]
        with (folder / f"{name}.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            command += ["--webui-port", "0", *options.split()]
            processes.append(
                subprocess.Popen(command, env=environment, cwd=folder, process_group=0, **streams)
            )

    try:
        start("master", "master.Master", f"--port {port}")
        wait_until(lambda: "elected leader" in (folder / "master.log").read_text(), 170)
        for name in workers:
            start(name, "worker.Worker", f"--cores 1 --memory 1g --work-dir {name} {url}")
        yield Cluster(url, processes[1:])
    finally:
        for process in processes:
            kill(process)
