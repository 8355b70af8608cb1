"""An evaluation as text for a terminal."""

from collections.abc import Mapping, Sequence

from pulsegate.models.lab.evaluation.metrics import METRIC_TITLES
from pulsegate.models.lab.evaluation.runner import Evaluation, ModelFolds

COMPARED = ("accuracy", "auc", "f1", "log_loss")


def summary_text(evaluation: Evaluation, notes: Sequence[str] = ()) -> str:
    rest = [metric for metric in METRIC_TITLES if metric not in COMPARED]
    sections = [
        evaluation.method(),
        _table("Model", evaluation.contenders()),
        _aligned(
            [[METRIC_TITLES[metric], _cell(evaluation.outcome, metric)] for metric in rest], evaluation.model
        ),
        _table("Group left out", evaluation.groups()),
        _table("Without", evaluation.ablations),
        "\n  ".join(["Fitted to all rows:", *notes]) if notes else "",
        evaluation.verdict(),
    ]
    return "\n\n".join(filter(None, sections))


def _table(heading: str, outcomes: Mapping[str, ModelFolds]) -> str:
    rows = [[name, *(_cell(outcome, metric) for metric in COMPARED)] for name, outcome in outcomes.items()]
    return _aligned(rows, heading, *(METRIC_TITLES[metric] for metric in COMPARED)) if rows else ""


def _cell(outcome: ModelFolds, metric: str) -> str:
    value = outcome.summary()[metric]
    if value["mean"] is None:
        return "n/a"
    return f"{value['mean']:.3f}" + (f" ± {value['sd']:.3f}" if len(outcome.folds) > 1 else "")


def _aligned(rows: list[list[str]], *headings: str) -> str:
    width = max(len(row[0]) for row in [headings, *rows])
    lines = ([row[0].ljust(width), *(cell.ljust(13) for cell in row[1:])] for row in [headings, *rows])
    return "\n".join("  ".join(line).rstrip() for line in lines)
