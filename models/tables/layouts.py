"""What is known about the public tables and about common clinical columns."""

import math
import re
from collections.abc import Sequence

from pulsegate.models.tables.cells import name_key, parse_number
from pulsegate.models.tables.schema import LARGEST, Column


def _coded(name: str, *codes: int, lowest: int = 0) -> Column:
    return Column(name, tuple(map(str, codes)), coded=True, possible=(lowest, LARGEST))


CHOLESTEROL_MG_DL, CHOLESTEROL_MMOL_L = (30.0, 2000.0), (0.5, 30.0)
UCI_HEART = (
    Column("age", possible=(1, 125)),
    Column("sex", flag=True, possible=(0, 1)),
    _coded("cp", 1, 2, 3, 4),
    Column("trestbps", possible=(50, 300)),
    Column("chol", possible=CHOLESTEROL_MG_DL),
    Column("fbs", flag=True, possible=(0, 1)),
    _coded("restecg", 0, 1, 2),
    Column("thalach", possible=(20, 300)),
    Column("exang", flag=True, possible=(0, 1)),
    Column("oldpeak", possible=(-8, 15)),
    _coded("slope", 1, 2, 3),
    Column("ca", possible=(0, 3)),
    _coded("thal", 3, 6, 7),
)
_KAGGLE_CODES = (_coded("cp", 0, 1, 2, 3), _coded("slope", 0, 1, 2), _coded("thal", 1, 2, 3, lowest=1))
KAGGLE_HEART = tuple({code.name: code for code in _KAGGLE_CODES}.get(c.name, c) for c in UCI_HEART)
"""The widely shared copy of Cleveland, which has other codes."""

_PIMA = ("pregnancies", "glucose", "blood_pressure", "skin_thickness", "insulin", "bmi", "pedigree", "age")
_CELL_MEASURES = "radius texture perimeter area smoothness compactness concavity points symmetry fractal"
_WDBC = tuple(
    f"{kind}_{measure}" for kind in ("mean", "error", "worst") for measure in _CELL_MEASURES.split()
)

_POSSIBLE = {
    "age": (0.0, LARGEST),
    "trestbps restingbp aphi sysbp sbp systolic systolicbp restingbloodpressure": (50.0, 300.0),
    "aplo diabp dbp diastolic diastolicbp": (20.0, 200.0),
    "bloodpressure bp thalach thalch maxhr maxheartrate heartrate hr pulse": (20.0, 300.0),
    "chol totchol cholesterol": CHOLESTEROL_MG_DL,
    "glucose bmi insulin skinthickness height weight": (0.1, LARGEST),
}
POSSIBLE_BY_NAME = {name: limits for names, limits in _POSSIBLE.items() for name in names.split()}

TARGET_NAMES = (
    {"target", "label", "class", "outcome", "diagnosis", "prognosis"},
    {"num", "y", "output", "result", "condition", "disease", "heartdisease", "cardio", "tenyearchd", "chd"}
    | {"deathevent", "risk", "risklevel", "classification", "stroke", "heartdiseaseorattack"},
)
"""Names that mark a target: the sure ones, then the likely ones."""

_SUMMARIES = (
    "total,totals,subtotal,grand total,sum,overall,average,avg,mean,median,min,minimum,max,maximum,"
    "sd,std,stdev,count,summe,gesamt,gesamtergebnis,ergebnis,mittelwert,somme,moyenne,suma,promedio"
)
SUMMARY_WORDS = {
    spell(word) + end
    for word in _SUMMARIES.split(",")
    for spell in (str.lower, str.capitalize, str.title, str.upper)
    for end in ("", ":", " ", " :")
}
"""What a spreadsheet calls a row that sums up the others."""

_IDENTIFIER = re.compile(
    r"(?i:(.*[\s_.-])?(id|uuid)|id[\s_.-].*|index|row|no\.?|#|name|mrn|ssn|unnamed.*"
    r"|(patient|subject|person|participant|record|case|sample|serial|row)[\s_.-]?(id|no\.?|number|name|code)?)"
    r"|.*[a-z](Id|ID)"
)


def names_an_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(name) is not None


def has_heart_columns(names: Sequence[str]) -> bool:
    return {column.name for column in UCI_HEART} <= set(map(name_key, names))


def headerless_names(rows: Sequence[Sequence[str]], decimal: str) -> list[str]:
    """Names for a table without a header: those of the UCI layout that it has, or else numbers."""
    width = len(rows[0])

    def within(position: int, low: float, high: float) -> bool:
        numbers = [parse_number(row[position], decimal) for row in rows]
        known = [n for n in numbers if n is None or not (math.isnan(n) or n == -9)]
        return sum(n is not None and low <= n <= high for n in known) >= 0.9 * len(known)

    if width in (13, 14) and all(
        within(*limits) for limits in [(0, 10, 125), (1, 0, 1), (2, 0, 4), (6, 0, 2)]
    ):
        return [*(column.name for column in UCI_HEART), "num"][:width]
    if width in (8, 9) and all(
        within(*limits) for limits in [(0, 0, 20), (1, 40, 250), (6, 0, 3), (7, 18, 99)]
    ):
        return [*_PIMA, "outcome"][:width]
    if width == 2 + len(_WDBC) and all(row[1] in ("M", "B") for row in rows):
        return ["id", "diagnosis", *_WDBC]
    return [f"column {number}" for number in range(1, width + 1)]
