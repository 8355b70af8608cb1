"""Found beats against reference annotations."""

import os
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import wfdb
from wfdb.processing import compare_annotations

from pulsegate.analysis.result import Analysis
from pulsegate.analysis.spans import Spans
from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError

_CLASS_BY_SYMBOL = {
    symbol: name
    for name, symbols in (("N", "NLRBej"), ("S", "AaJSn"), ("V", "VEr"), ("Q", "F/fQ?"))
    for symbol in symbols
}
"""WFDB's beats. Calling a fusion, paced or unknown beat S or V is neither right nor wrong."""
_COLUMNS = ["reference", "found", "matched"]


def compare(analysis: Analysis, reference: Any, labels: Any, tolerance_s: float) -> pd.DataFrame:
    if isinstance(reference, str | os.PathLike):
        reference, labels = _read(Path(reference), analysis.rate_hz)
    true_s, true_classes = _true_beats(reference, labels, analysis)
    found_s, found_classes = np.array(analysis.beats.time_s), np.array(analysis.beats.label, str)
    is_scored = ~_fibrillation(reference, labels).holds(found_s)
    found_s, found_classes = found_s[is_scored], found_classes[is_scored]
    true_rows = found_rows = np.empty(0, int)
    if len(true_s) and len(found_s):
        paired = compare_annotations(true_s, found_s, tolerance_s)
        true_rows, found_rows = paired.matched_ref_inds, paired.matched_test_inds
    counts = {"all": (len(true_s), len(found_s), len(true_rows))}
    for name in "NSV" if labels is not None else "":
        truths = true_classes[true_rows][found_classes[found_rows] == name]
        found = np.sum(found_classes == name) - np.sum(truths == "Q")
        counts[name] = (np.sum(true_classes == name), found, np.sum(truths == name))
    table = pd.DataFrame.from_dict(counts, orient="index", columns=_COLUMNS)
    return table.assign(
        sensitivity=table.matched / table.reference, positive_predictivity=table.matched / table.found
    )


def _fibrillation(times_s: Any, symbols: Any) -> Spans:
    """Between `[` and `]` the annotators mark no beats, so none can be scored."""
    marks = zip(np.ravel(times_s), () if symbols is None else symbols, strict=False)
    edges = [(float(time_s), symbol) for time_s, symbol in marks if symbol in ("[", "]")] + [(1e12, "]")]
    return Spans((start_s, end_s) for (start_s, symbol), (end_s, _) in pairwise(edges) if symbol == "[")


def _read(path: Path, rate_hz: float | None) -> tuple[Floats, list[str]]:
    if not path.is_file() or path.suffix in (".hea", ".dat", ".csv", ".txt", ""):
        raise InputError(
            f"{path} is no WFDB annotation file. Give one like 100.atr, or the times of the beats."
        )
    try:
        notes = wfdb.rdann(str(path.absolute().with_suffix("")), path.suffix[1:])
        return notes.sample / (notes.fs or rate_hz), notes.symbol
    except Exception as error:  # wfdb raises anything on a damaged file.
        raise InputError(f"{path} can't be read as WFDB annotations: {error}") from error


def _true_beats(reference: Any, labels: Any, analysis: Analysis) -> tuple[Floats, Any]:
    try:
        times_s = np.asarray(reference, float).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"the reference must be a file or the times of the beats: {error}") from error
    symbols = ["N"] * len(times_s) if labels is None else list(labels)
    if len(symbols) != len(times_s):
        raise InputError(f"there are {len(times_s)} times but {len(symbols)} labels.")
    if len(times_s) > 1 and np.median(np.diff(np.sort(times_s))) > 10:
        raise InputError("the beats are over 10 s apart. Divide sample numbers by the rate, to give seconds.")
    classes = np.array([_CLASS_BY_SYMBOL.get(symbol, "") for symbol in symbols], str)
    kept = np.flatnonzero((classes != "") & (times_s >= analysis.start_s) & (times_s <= analysis.end_s))
    kept = kept[np.argsort(times_s[kept])]
    return times_s[kept], classes[kept]
