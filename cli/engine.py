"""The choice between this machine and Spark, which `predict`, `analyze` and `train` share."""

from __future__ import annotations

import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pulsegate.common.errors import InputError, needs_extra

if TYPE_CHECKING:
    from pyspark import SparkContext

EngineOption = Annotated[
    Literal["local", "spark"] | None,
    typer.Option(case_sensitive=False, help="Where the work runs; by default local. The results are equal."),
]
MasterOption = Annotated[
    str | None, typer.Option(metavar="URL", help="A Spark cluster, such as spark://HOST:7077.")
]


def spark_context(engine: str | None, master: str | None) -> AbstractContextManager[SparkContext | None]:
    """None for the local engine. A master alone means Spark."""
    if engine == "local" and master:
        raise InputError("--master names a Spark cluster. Use it with --engine spark")
    if engine != "spark" and not master:
        return nullcontext()
    # PySpark warns of its pandas API, which is not used here.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    with needs_extra("spark"):
        from pulsegate.analysis.spark.session import open_spark
    return open_spark(master)
