"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Callable

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.evaluation.baselines import BASELINE_TITLES
from pulsegate.models.lab.evaluation.metrics import confusion, reliability
from pulsegate.models.lab.evaluation.runner import Evaluation, ModelFolds

OURS, OTHER, GUIDE = "#1f5fa8", "#c2571a", "#9aa3ad"
MOST_BARS = 20
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pulsegate",
    "text.parse_math": False,  # A column may have $ in its name.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def draw(chart: Callable[[Axes, Evaluation], None], evaluation: Evaluation) -> bytes:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text.
        figure = Figure((5.2, 4.0), layout="constrained")
        chart(figure.add_subplot(), evaluation)
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def confusion_chart(axes: Axes, evaluation: Evaluation) -> None:
    matrix = confusion(*_pooled(evaluation, evaluation.outcome))
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="Predicted class", ylabel="True class")
    if len(matrix) <= 10:
        names = [_short(name) for name in evaluation.audit.dataset.class_names]
        axes.set_xticks(range(len(matrix)), names, rotation=0 if len(matrix) <= 3 else 90)
        axes.set_yticks(range(len(matrix)), names)
        for (row, column), count in np.ndenumerate(matrix):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)


def roc_chart(axes: Axes, evaluation: Evaluation) -> None:
    grid = np.linspace(0, 1, 201)
    for title, outcome, colour in _contenders(evaluation):
        labels, probabilities = _pooled(evaluation, outcome)
        judged = [1] if probabilities.shape[1] == 2 else np.unique(labels)
        curves = [np.interp(grid, *roc_curve(labels == c, probabilities[:, c])[:2]) for c in judged]
        axes.plot([0, *grid], [0, *np.mean(curves, axis=0)], color=colour, label=title)
    _unit_square(axes, "False positive rate", "True positive rate")


def calibration_chart(axes: Axes, evaluation: Evaluation) -> None:
    for title, outcome, colour in _contenders(evaluation):
        stated, observed, rows = reliability(*_pooled(evaluation, outcome), bins=10)
        axes.plot(stated, observed, color=colour, label=title, linewidth=1)
        axes.scatter(stated, observed, 10 + 200 * rows / rows.sum(), color=colour)
    _unit_square(axes, "Stated probability", "Share that came true")


def convergence_chart(axes: Axes, evaluation: Evaluation) -> None:
    alone = [outcome for stage, outcome in evaluation.ablations.items() if stage.endswith("help")]
    for title, outcome, colour in zip(
        ("As run", "Swarm alone"), [evaluation.outcome, *alone], (OURS, OTHER), strict=False
    ):
        for number, fold in enumerate(outcome.folds):
            axes.plot(fold.history, color=colour, alpha=0.6, linewidth=1, label=None if number else title)
    axes.set(xlabel="Iteration", ylabel="Best cost on the training rows")
    axes.legend()


def feature_chart(axes: Axes, evaluation: Evaluation) -> None:
    scores = np.array([fold.feature_scores for fold in evaluation.outcome.folds])
    top = np.argsort(-scores.mean(axis=0), kind="stable")[:MOST_BARS]
    names = evaluation.audit.dataset.schema.feature_names
    axes.barh(
        range(len(top)), scores.mean(axis=0)[top], xerr=scores.std(axis=0)[top], color=OURS, ecolor=GUIDE
    )
    axes.set_yticks(range(len(top)), [_short(names[feature]) for feature in top], fontsize=8)
    axes.set(xlabel="Score (higher is more useful)", ylim=(len(top), -1))


def balance_chart(axes: Axes, evaluation: Evaluation) -> None:
    dataset = evaluation.audit.dataset
    counts = np.bincount(dataset.labels)
    top = np.argsort(-counts, kind="stable")[:MOST_BARS]
    bars = axes.barh(range(len(top)), counts[top], color=OURS)
    axes.bar_label(
        bars, [f"{count:,} ({count / counts.sum():.0%})" for count in counts[top]], padding=3, fontsize=8
    )
    axes.set_yticks(range(len(top)), [_short(dataset.class_names[label]) for label in top], fontsize=8)
    axes.set(xlabel="Rows", ylim=(len(top), -1), xlim=(0, 1.3 * counts.max()))


def _contenders(evaluation: Evaluation) -> list[tuple[str, ModelFolds, str]]:
    best = evaluation.best_baseline()
    rival = [(BASELINE_TITLES[best], evaluation.baselines[best], OTHER)] if best else []
    return [*rival, (evaluation.model, evaluation.outcome, OURS)]


def _pooled(evaluation: Evaluation, outcome: ModelFolds) -> tuple[Ints, Floats]:
    tested = np.concatenate([fold.test for fold in evaluation.folds])
    return evaluation.audit.dataset.labels[tested], np.concatenate([f.probabilities for f in outcome.folds])


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color=GUIDE, linestyle="--", linewidth=1)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.legend(loc="lower right")


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= 24 else name[:23] + "…"
