"""An evaluation as one HTML file that needs no network."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from pulsegate.models.lab.evaluation import charts
from pulsegate.models.lab.evaluation.metrics import METRIC_TITLES
from pulsegate.models.lab.evaluation.runner import Evaluation

CHARTS = (
    (
        "Confusion matrix",
        "Every held-out prediction, shaded by its share of the true class.",
        charts.confusion_chart,
    ),
    (
        "ROC curve",
        "All folds together. With over two classes, the mean of each against the rest.",
        charts.roc_chart,
    ),
    (
        "Calibration",
        "Honest probabilities lie on the diagonal. Larger dots hold more rows.",
        charts.calibration_chart,
    ),
    ("Convergence", "The swarm's search, one line for each fold.", charts.convergence_chart),
    (
        "Feature ranks",
        "The leading features, as the system scored them on the training rows.",
        charts.feature_chart,
    ),
    ("Class balance", "Before any resampling, which touches training rows only.", charts.balance_chart),
)


def render_report(evaluation: Evaluation, source: str, notes: Sequence[str] = ()) -> str:
    """`source` names the table. `notes` describe the system fitted to all rows, such as its rules."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    page = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return page.get_template("report.html").render(
        source=source,
        evaluation=evaluation,
        result=evaluation.to_json(),
        titles=METRIC_TITLES,
        notes=notes,
        charts=[
            (title, caption, base64.b64encode(charts.draw(chart, evaluation)).decode())
            for title, caption, chart in CHARTS
        ],
    )
