"""The table models that run on a device: one for each disease, named by its folder."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from pulsegate.gateway.protocol.commands import ECG_MODELS, MODEL_NAME_PATTERN
from pulsegate.models.bundle import MANIFEST_NAME, SHIPPED_DIR, BundleError, Manifest, load_bundle
from pulsegate.models.tables.linking import feeding_of
from pulsegate.models.tables.scorer import RowScore, TableScorer

HEART, HEART_FOLDER = "heart", "background"
MOST_DISEASES = 32
ADULT_YEARS = 18


class DiseaseModel:
    def __init__(self, folder: Path) -> None:
        """Raises BundleError for a bundle that a device cannot feed."""
        if not re.match(MODEL_NAME_PATTERN, folder.name):
            raise BundleError(f"rename {folder}: a disease has up to 32 lower-case letters, digits, - and _")
        bundle = load_bundle(folder)
        self.folder_name, self.name = folder.name, _disease_in(folder)
        self.bundle_name, self.version = bundle.manifest.name, bundle.manifest.version
        self._scorer = TableScorer(bundle)
        self.feeding = feeding_of(bundle.manifest, self._scorer.schema)
        if self.feeding.unfed:
            raise BundleError(
                f"a device cannot fill these columns of the bundle {folder.name}: {self.feeding.lacks()}. "
                "Make it anew with: pulsegate train --for-device"
            )
        for column in self._scorer.schema.columns:
            if not self.feeding.links[column.name].fits(column):
                raise BundleError(f"the bundle {folder.name} fills {column.name} with what it cannot hold")

    def assess(self, known: Mapping[str, object]) -> tuple[float | None, list[str]]:
        """The probability of all labels but the first; or None, and why."""
        age = known.get("age_years")
        is_another = any(known.get(fact) not in (None, own) for fact, own in self.feeding.only_for.items())
        if is_another or (isinstance(age, int | float) and age < ADULT_YEARS):
            return None, ["unlike_its_data"]
        if lacking := [f"needs_{fact}" for fact in self.feeding.needs if known.get(fact) is None]:
            return None, lacking
        score = self._score(known)
        if len(score.missing) == len(self._scorer.columns):
            return None, [f"needs_{fact}" for fact in self.feeding.facts]
        healthy = score.probabilities[self._scorer.labels[0]]
        if known.get("chest_pain") not in (None, "none"):
            # Among hospital patients those without pain were the illest. At home, pain is never good news.
            painless = self._score({**known, "chest_pain": "none"})
            healthy = min(healthy, painless.probabilities[self._scorer.labels[0]])
        probability = round(1 - healthy, 3)
        return (probability, []) if 0 <= probability <= 1 else (None, ["model_failed"])

    def _score(self, known: Mapping[str, object]) -> RowScore:
        return self._scorer.score_row(
            {column: self.feeding.links[column].cell(known) for column in self._scorer.columns}
        )


def disease_folders(models_dir: Path) -> list[Path]:
    """Every bundle but those of the ECG. One whose manifest is damaged may be a disease's, and counts."""

    def is_for_ecg(folder: Path) -> bool:
        with suppress(OSError, ValueError, RecursionError):
            return msgspec.json.decode((folder / MANIFEST_NAME).read_bytes(), type=Manifest).task != "table"
        return False

    return [
        folder
        for folder in sorted(models_dir.glob("*/"))
        if folder.name not in ECG_MODELS and not folder.name.startswith(".")
        if _disease_in(folder) == HEART or ((folder / MANIFEST_NAME).exists() and not is_for_ecg(folder))
    ]


def load_diseases(models_dir: Path | None) -> tuple[tuple[DiseaseModel, ...], dict[str, str]]:
    """The shipped heart model and those in the folder; and by folder, why any was refused."""
    found = [SHIPPED_DIR / HEART_FOLDER, *(disease_folders(models_dir) if models_dir else ())]
    models: list[DiseaseModel] = []
    refused = {}
    for folder in {_disease_in(folder): folder for folder in found}.values():
        try:
            if len(models) == MOST_DISEASES:
                raise BundleError(f"{folder.name} is over the limit of {MOST_DISEASES} diseases")
            models.append(DiseaseModel(folder))
        except BundleError as error:
            refused[folder.name] = str(error)
    return tuple(models), refused


def _disease_in(folder: Path) -> str:
    return HEART if folder.name == HEART_FOLDER else folder.name
