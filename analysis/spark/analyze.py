"""`analyze` on Spark: each task takes a few recordings through the Monitor."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, closing, contextmanager
from functools import partial
from math import ceil
from pathlib import Path

from pyspark import SparkContext

from pulsegate.analysis.batch import AnalysedFile, Job, run_job
from pulsegate.analysis.sources import Source
from pulsegate.analysis.spark.session import core_count, in_order

MOST_FILES_A_TASK = 16


@contextmanager
def run_jobs_on_spark(
    spark: SparkContext, job: Job, files: Sequence[Source]
) -> Iterator[Iterator[list[AnalysedFile]]]:
    """The outcomes in the order of `files`, as from `run_jobs`."""
    job = job.among(files)
    _ = job.models  # Bad models fail here, before any work.
    tasks = min(len(files), max(4 * core_count(spark), ceil(len(files) / MOST_FILES_A_TASK)))
    # Spark would deal a list out in batches, and leave some tasks empty.
    shares = [files[len(files) * task // tasks : len(files) * (task + 1) // tasks] for task in range(tasks)]
    with closing(
        in_order(spark.parallelize(shares, tasks).flatMap(partial(_run, Path.cwd(), job)))
    ) as outcomes:
        yield outcomes


def _run(folder: Path, job: Job, files: Sequence[Source]) -> list[list[AnalysedFile]]:
    """In the driver's folder, so that relative paths mean, and print, the same."""
    with chdir(folder if folder.is_dir() else "."):
        return [run_job(job, file) for file in files]
