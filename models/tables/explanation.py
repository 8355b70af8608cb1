"""One patient's result, in words that they can read."""

import re
from dataclasses import dataclass, field

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.bundle import Bundle
from pulsegate.models.tables.attribution import contributions
from pulsegate.models.tables.facts import FACTS
from pulsegate.models.tables.linking import feeding_of
from pulsegate.models.tables.schema import Column
from pulsegate.models.tables.scorer import TableScorer
from pulsegate.models.tables.target import LEVEL_NAMES, is_ranked

LEVELS = LEVEL_NAMES[3]
LEAST_EFFECT = 0.01
MOST_SHOWN = 5
_ANSWERS = {"st_t_abnormality": "ST-T abnormality", "non_anginal": "not like angina", "bpm": "a minute"}


@dataclass(frozen=True)
class Influence:
    name: str
    value: str
    note: str
    points: int
    """In 100."""


@dataclass(frozen=True)
class Explanation:
    level: str
    """One of `LEVELS`, `unknown`, or empty where the results are no degrees of risk."""
    headline: str
    sentences: list[str]
    chances: dict[str, str] = field(default_factory=dict)
    raised: list[Influence] = field(default_factory=list)
    lowered: list[Influence] = field(default_factory=list)
    start: str = ""
    missing: list[str] = field(default_factory=list)


class Explainer:
    def __init__(self, bundle: Bundle) -> None:
        self._scorer = TableScorer(bundle)
        self._feeding = feeding_of(bundle.manifest, self._scorer.schema)
        labels, target = self._scorer.labels, self._scorer.schema.target
        self._is_ranked = is_ranked(labels)
        self._names = [f"{target} = {label}" if label[:1].isdigit() else label for label in labels]
        if len(labels) == 2 and {label.lower() for label in labels} in ({"0", "1"}, {"no", "yes"}):
            is_vague = target.lower() in (
                "target",
                "outcome",
                "class",
                "label",
                "num",
                "y",
                "output",
                "result",
            )
            self._names = ["no disease", "disease"] if is_vague else [f"no {_words(target)}", _words(target)]

    def explain(self, values: Floats, probabilities: Floats) -> Explanation:
        """`values` is a row of `Column.value`, and `probabilities` are NaN for one that was not scored."""
        columns = self._scorer.schema.columns
        absent = [column for column, value in zip(columns, values, strict=True) if np.isnan(value)]
        missing = list(map(self._name, absent))
        if np.isnan(probabilities).any():
            why = (
                "None of the values is known."
                if len(absent) == len(columns)
                else "Some values are impossible."
            )
            return Explanation("unknown", "No result", [why], missing=missing)

        likeliest, order = int(probabilities.argmax()), np.arange(len(probabilities))
        counted = order > 0 if self._is_ranked else order == likeliest
        chance = float(probabilities[counted].sum())
        outcome = "have " + " or ".join(f"“{self._names[row]}”" for row in order[counted])
        if self._scorer.labels == LEVELS:
            outcome = "be at average or high risk"
        sentences = [
            f"Of 100 people with values like yours, the model expects {_in_100(chance)} to {outcome}."
        ]
        level = self._level(probabilities) if self._is_ranked else ""
        headline = f"Your risk is {level}" if level else f"The likeliest result is “{self._names[likeliest]}”"
        if self._feeding.knows_too_little(self._scorer.columns, np.isnan(values)[None])[0]:
            sentences.append("So much that matters is missing that this number may be far off.")
            if level == LEVELS[0]:
                level, headline = "unknown", "Too little is known to call your risk low"

        start, added = contributions(self._scorer, values, counted)
        ranked = [row for row in np.argsort(-np.abs(added), kind="stable") if abs(added[row]) >= LEAST_EFFECT]
        influences = [self._influence(columns[row], values[row], added[row]) for row in ranked]
        shown = order if self._is_ranked else np.argsort(-probabilities, kind="stable")[:MOST_SHOWN]
        return Explanation(
            level,
            headline,
            sentences,
            {self._names[row]: f"{_in_100(probabilities[row])} in 100" for row in shown},
            [one for one in influences if one.points > 0][:MOST_SHOWN],
            [one for one in influences if one.points < 0][:MOST_SHOWN],
            _in_100(start),
            missing,
        )

    def _level(self, probabilities: Floats) -> str:
        """Of three levels the middle one by chance, so that it is low only if low is likelier than not."""
        if len(probabilities) == len(LEVELS):
            return LEVELS[int(np.searchsorted(probabilities.cumsum()[:-1], 0.5, "right"))]
        return LEVELS[min(2, int(3 * (1 - probabilities[0])))]

    def _name(self, column: Column) -> str:
        link = self._feeding.links.get(column.name)
        return FACTS[link.fact].words if link else _words(column.name)

    def _influence(self, column: Column, value: float, added: float) -> Influence:
        link = self._feeding.links.get(column.name)
        cell = column.categories[int(value)] if column.categories else f"{value:.6g}"
        note = ""
        if link and link.codes:
            answer = next((answer for answer, code in link.codes.items() if code == cell), cell)
            cell = _ANSWERS.get(answer, answer.replace("_", " "))
            if (link.fact, answer) == ("chest_pain", "none") and added > 0:
                note = "in the data, people without pain had been referred for other signs of disease"
        elif link and link.above is not None:
            cell = f"{'over' if value else 'up to'} {link.above:g} {next(iter(FACTS[link.fact].units))}"
        elif column.flag:
            cell = "yes" if value else "no"
        else:
            unit = _ANSWERS.get(link.unit, link.unit) if link else column.unit
            cell = f"{cell} {unit}".strip()
            if link and link.middle is not None:
                note = f"usual in the data: {link.middle:g} {unit}".strip()
        return Influence(self._name(column), cell, note, round(100 * added))


def _words(name: str) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name)


def _in_100(probability: float) -> str:
    """No model is sure enough to say none or all."""
    count = round(100 * float(probability))
    return "fewer than 1" if count < 1 else "more than 99" if count > 99 else f"about {count}"
