"""Starts and stops Spark, and fetches results in order."""

import os
import re
import shutil
import socket
import sys
import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from py4j.protocol import Py4JJavaError
from pyspark import RDD, SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError

from pulsegate.common.errors import InputError

WORKER_WAIT_S = 120
MOST_JOBS_AHEAD = 128
INSTALL_JAVA = "Spark needs Java 17 or 21. On Debian or Ubuntu, run: sudo apt install openjdk-17-jre-headless"

T = TypeVar("T")
_LOCAL = re.compile(r"local(\[(\*|[1-9]\d*)(,\d+)?\])?")
_CIPHERS = {"spark.network.crypto.enabled", "spark.authenticate.enableSaslEncryption"}
_STANDALONE = re.compile(r"spark://[^\s:,/]+:\d{1,5}(,[^\s:,/]+:\d{1,5})*")


@contextmanager
def open_spark(master: str | None = None) -> Iterator[SparkContext]:
    """By default on all cores of this machine, and reachable from no other."""
    master = master or "local[*]"
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{java_home}/bin/java" if java_home else "java"):
        raise InputError(f"JAVA_HOME holds no Java. {INSTALL_JAVA}" if java_home else INSTALL_JAVA)
    settings = _settings(master)
    try:
        spark = SparkContext(conf=SparkConf().setAll(list(settings.items())))
    except PySparkRuntimeError as error:
        raise InputError(f"Java did not start. {INSTALL_JAVA}") from error
    except Py4JJavaError as error:
        raise InputError(f"cannot start Spark on {master}: {_cause(error)}") from error
    try:
        if "spark.driver.bindAddress" not in settings:
            _check_encryption(spark.getConf())
        if _STANDALONE.fullmatch(master):
            _await_workers(spark)
        yield spark
    except Py4JJavaError as error:
        raise InputError(
            f"Spark gave up: {_cause(error)}. Each worker needs this pulsegate under {spark.pythonExec}, "
            "or under the Python that PYSPARK_PYTHON names"
        ) from error
    finally:
        spark.stop()


def in_order(rdd: RDD[T]) -> Generator[T, None, None]:
    """All workers stay busy, and the driver holds only the few partitions that are ahead of their turn."""
    spark = rdd.context
    jobs: deque[Future[list[T]]] = deque()
    with ThreadPoolExecutor(MOST_JOBS_AHEAD) as threads:
        try:
            for partition in range(rdd.getNumPartitions()):
                jobs.append(threads.submit(spark.runJob, rdd, iter, [partition]))
                if len(jobs) >= min(3 * core_count(spark), MOST_JOBS_AHEAD):
                    yield from jobs.popleft().result()
            while jobs:
                yield from jobs.popleft().result()
        finally:
            if jobs:
                spark.cancelAllJobs()


def core_count(spark: SparkContext) -> int:
    """Of the workers that have joined so far."""
    return spark.defaultParallelism


def _settings(master: str) -> dict[str, str]:
    log_settings = Path(__file__).with_name("log4j2.properties").as_uri()
    settings = {
        "spark.master": master,
        "spark.app.name": "pulsegate",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={log_settings}",
        # Every task reads its own input, so none gains by waiting for a certain worker.
        "spark.locality.wait": "0",
    }
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if _LOCAL.fullmatch(master):
        settings["spark.authenticate"] = "true"  # Keeps this machine's other users out.
        stays_here = True
    elif _STANDALONE.fullmatch(master):
        stays_here = _address_toward(master).startswith("127.")
    elif master == "yarn" or master.startswith("k8s://"):
        stays_here = False
    else:
        raise InputError(
            f"{master!r} is not a Spark master. Write spark://HOST:7077, or local[N] for N cores"
        )
    if stays_here:
        os.environ["SPARK_LOCAL_IP"] = os.environ["SPARK_LOCAL_HOSTNAME"] = "127.0.0.1"
        settings["spark.driver.host"] = settings["spark.driver.bindAddress"] = "127.0.0.1"
    return settings


def _check_encryption(conf: SparkConf) -> None:
    """Only a started Spark has read its `spark-defaults.conf`. No data has been sent yet."""
    on = {key for key, value in conf.getAll() if value.strip().lower() == "true"}
    is_encrypted = "spark.ssl.rpc.enabled" in on or ("spark.authenticate" in on and on & _CIPHERS)
    if not is_encrypted and "spark.pulsegate.allowPlaintext" not in on:
        raise InputError(
            "patients' data would cross the network unencrypted. In spark-defaults.conf, set "
            "spark.authenticate and spark.network.crypto.enabled to true, with spark.authenticate.secret. "
            "On a network that you trust, set spark.pulsegate.allowPlaintext to true instead"
        )


def _address_toward(master: str) -> str:
    """This machine's address as the master sees it. Spark itself tries a dead master for a minute."""
    for address in master.removeprefix("spark://").split(","):
        host, port = address.split(":")
        try:
            with socket.create_connection((host, int(port)), timeout=10) as connection:
                return str(connection.getsockname()[0])
        except (OSError, OverflowError) as error:
            problem = error
    raise InputError(f"no Spark master answers at {master}: {problem}. Check the address, or start it")


def _await_workers(spark: SparkContext) -> None:
    """A job on a cluster with no free core would wait for ever, in silence."""
    context: Any = spark._jsc.sc()  # Python's status tracker does not list executors.
    deadline_s = time.monotonic() + WORKER_WAIT_S
    while len(context.statusTracker().getExecutorInfos()) < 2:  # The driver counts as one.
        if time.monotonic() > deadline_s or context.isStopped():
            raise InputError(
                f"{spark.master} gave no worker within {WORKER_WAIT_S} s. Check that one is free, that it "
                f"runs Spark {spark.version}, and that it can reach this machine"
            )
        time.sleep(0.1)


def _cause(error: Py4JJavaError) -> str:
    message = str(error.java_exception.getMessage())
    python_errors: list[str] = re.findall(r"(?m)^[\w.]+(?:Error|Exception): .*", message)
    return (python_errors or message.splitlines())[0].rstrip(".")
