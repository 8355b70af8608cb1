"""`predict` on Spark: workers read, score and format pieces of the table, and the driver joins them."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

import pandas as pd
from pyspark import RDD, SparkContext, StorageLevel

from pulsegate.analysis.spark.pieces import cut
from pulsegate.analysis.spark.session import core_count, in_order
from pulsegate.common.errors import InputError
from pulsegate.models.bundle import load_bundle
from pulsegate.models.tables.predict import Predictor
from pulsegate.models.tables.scorer import TableScorer
from pulsegate.models.tables.writing import Writer, write_csv, write_parquet

SMALLEST_PIECE_BYTES, LARGEST_PIECE_BYTES = 1 << 20, 16 << 20


@dataclass(frozen=True)
class Tally:
    rows: int
    missing_cells: Counter[str]
    unseen_categories: dict[str, str]
    error: str | None


Scored = tuple[Tally, list[pd.DataFrame]]


def predict_on_spark(
    spark: SparkContext,
    predictor: Predictor,
    bundle: Path,
    table: Path,
    write: Writer,
    file: BinaryIO,
    piece_bytes: int | None = None,
) -> None:
    """Write what `write(predictor.score_file(table), file)` would, and leave the same warnings."""
    if table.exists() and not table.is_file():
        raise InputError(f"{table} is not a file that Spark's workers could read. Name one table")
    fair_bytes = table.stat().st_size // (2 * core_count(spark)) if table.exists() else 0
    piece_bytes = piece_bytes or min(max(fair_bytes, SMALLEST_PIECE_BYTES), LARGEST_PIECE_BYTES)
    score = partial(_score, bundle.absolute(), table.absolute(), predictor.allow_absent_columns)

    for minding_quotes in False, True:
        pieces = cut(table, piece_bytes, minding_quotes=minding_quotes)
        scored = spark.parallelize(pieces, len(pieces)).map(score).persist(StorageLevel.DISK_ONLY)
        tallies: list[Tally] = scored.map(itemgetter(0)).collect()
        failed = next((number for number, tally in enumerate(tallies) if tally.error), None)
        # A piece that ends inside a quoted cell fails in this way, so a wrong cut cannot pass unseen.
        if failed is None or len(pieces) == 1 or "EOF inside string" not in str(tallies[failed].error):
            break
        scored.unpersist()

    rows_before = list(accumulate((tally.rows for tally in tallies), initial=0))
    if failed is not None:
        _explain(predictor, table, pieces[failed], rows_before[failed], str(tallies[failed].error))
    if not rows_before[-1]:
        raise InputError(f"cannot use {table}: it has no rows of data")
    for tally in tallies:
        predictor.missing_cells += tally.missing_cells
        predictor.unseen_categories = tally.unseen_categories | predictor.unseen_categories
    _join(scored, rows_before, write, file)
    scored.unpersist()


def _score(bundle: Path, table: Path, allow_absent_columns: bool, piece: range | None) -> Scored:
    """An error is a result, or Spark would try the piece again."""
    try:
        predictor = Predictor(TableScorer(load_bundle(bundle)), allow_absent_columns=allow_absent_columns)
        results = list(predictor.score_file(table, piece))
    except InputError as error:
        return Tally(0, Counter(), {}, str(error)), []
    return Tally(sum(map(len, results)), predictor.missing_cells, predictor.unseen_categories, None), results


def _explain(predictor: Predictor, table: Path, piece: range | None, rows_before: int, problem: str) -> None:
    """Only the driver knows at which row a piece starts, so it meets the error again to name the row."""
    try:
        for _ in predictor.score_file(table, piece, rows_before):
            pass
    except InputError as error:
        if rows_before and isinstance(error.__cause__, pd.errors.ParserError):
            raise InputError(f"{error} (lines count from data row {rows_before:,})") from error
        raise
    raise InputError(f"on a worker, {problem}. Each worker needs the table and the bundle at the same paths")


def _join(scored: RDD[Scored], rows_before: list[int], write: Writer, file: BinaryIO) -> None:
    def numbered(number: int, own: Iterable[Scored]) -> Iterator[pd.DataFrame]:
        for results in chain.from_iterable(batches for _, batches in own):
            yield results.assign(row=results["row"] + rows_before[number])

    def formatted(number: int, own: Iterable[Scored]) -> Iterator[bytes]:
        text = io.BytesIO()
        write_piece = partial(write_csv, with_header=not rows_before[number]) if write is write_csv else write
        write_piece(numbered(number, own), text)
        yield text.getvalue()

    if write is write_parquet:
        with closing(in_order(scored.mapPartitionsWithIndex(numbered))) as batches:
            write(batches, file)
    else:
        with closing(in_order(scored.mapPartitionsWithIndex(formatted))) as texts:
            file.writelines(texts)
