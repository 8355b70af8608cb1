"""The measurements beside the claims, as Markdown tables."""

from collections.abc import Iterable, Sequence

from pulsegate.models.lab.evaluation.baselines import BASELINE_TITLES
from pulsegate.models.lab.evaluation.metrics import METRIC_TITLES
from pulsegate.models.lab.evaluation.runner import ModelFolds
from pulsegate.models.lab.papers.claims import QUOTED_RIVALS
from pulsegate.models.lab.papers.leaks import LEAKS
from pulsegate.models.lab.papers.measurement import Measurement

OTHER_METRICS = ("precision", "recall", "specificity", "f1", "mcc")


def to_markdown(measurements: Sequence[Measurement]) -> str:
    claiming = [m for m in measurements if len(m.experiment.claims) > 1] or measurements
    models = dict.fromkeys(m.experiment.model for m in measurements)
    sections = [
        "## Accuracy % and AUC",
        _table(
            ["Claimed", "Measured", "As published", "Best baseline"],
            measurements,
            map(_headline, measurements),
        ),
        "## Accuracy % of the same system with a leak",
        _table(
            LEAKS, measurements, ([_percent(o, "accuracy") for o in m.leaks.values()] for m in measurements)
        ),
        "## Other metrics in %: measured (claimed)",
        _table((METRIC_TITLES[metric] for metric in OTHER_METRICS), claiming, map(_other_metrics, claiming)),
        "## What the papers compare against",
        "Accuracy %, quoted from the papers and not measured here.",
        "\n".join(f"- `{model}`: {QUOTED_RIVALS[model]}." for model in models),
    ]
    return "\n\n".join(sections)


def _headline(measurement: Measurement) -> list[str]:
    best = max(measurement.baselines, key=lambda name: measurement.baselines[name].mean("auc"))
    outcomes = measurement.default, measurement.as_published, measurement.baselines[best]
    ours, published, rival = (f"{_percent(o, 'accuracy')} / {o.mean('auc'):.3f}" for o in outcomes)
    claimed = measurement.experiment.claims.get("accuracy", "")
    return [claimed, ours, published, f"{rival} {BASELINE_TITLES[best]}"]


def _other_metrics(measurement: Measurement) -> list[str]:
    claims = measurement.experiment.claims
    return [
        _percent(measurement.default, m) + (f" ({claims[m]})" if m in claims else "") for m in OTHER_METRICS
    ]


def _percent(outcome: ModelFolds, metric: str) -> str:
    return f"{100 * outcome.mean(metric):.1f}"


def _table(headings: Iterable[str], subjects: Sequence[Measurement], cells: Iterable[list[str]]) -> str:
    top = ["System", "Table", *headings]
    body = [
        [f"`{m.experiment.model}`", m.experiment.title, *row] for m, row in zip(subjects, cells, strict=True)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [top, ["---"] * len(top), *body])
