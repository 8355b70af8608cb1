"""The recipe for the shipped ECG bundles, from public recordings to ONNX."""

import copy
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import f1_score, recall_score

from pulsegate.models.bundle import Graph, Manifest, load_bundle, save_bundle
from pulsegate.models.ecg.analyzer import EcgModel
from pulsegate.models.ecg.frames import FRAME_S, BeatClass
from pulsegate.models.ecg.window_model import LEVELS
from pulsegate.models.lab.ecg import corpus
from pulsegate.models.lab.ecg.beat_training import (
    BeatNetwork,
    Sequence,
    make_sequences,
    train_beats,
    tune_output_layer,
)
from pulsegate.models.lab.ecg.frame_network import FrameNetwork, make_example
from pulsegate.models.lab.ecg.frame_training import Phase, frames_onnx, train_frames
from pulsegate.models.lab.ecg.front_end import Capture
from pulsegate.models.lab.ecg.material import Material
from pulsegate.models.lab.ecg.self_labels import label_beats
from pulsegate.models.lab.ecg.window_training import RATE_COLUMNS, VITALS_ONLY, Windows, make_windows
from pulsegate.models.lab.systems import EHORBM
from pulsegate.models.signal.conditioning import Preprocessing

log = logging.getLogger(__name__)

VERSION = "1.0.0"
TEACHER = Phase("teacher", 2500, {"arrhythmia": 0.4, "invented": 0.35, "strips": 0.25}, 5e-3)
MAIN = Phase("main", 20_000, {"arrhythmia": 0.27, "invented": 0.31, "strips": 0.42}, 4e-3, last_share=0.35)
FINISH = Phase(
    "finish",
    7000,
    {"arrhythmia": 0.24, "invented": 0.24, "strips": 0.34, "malignant": 0.12, "alarms": 0.06},
    1.6e-3,
)
FOLD_STEPS = 2500
LATER_SHARES = {"arrhythmia": 0.22, "invented": 0.38, "strips": 0.4}
TRAINING_DATA = [
    "MIT-BIH Arrhythmia, DS1 and the paced records (Moody & Mark 2001; ODC-By)",
    "MIT-BIH Noise Stress Test, first halves (Moody, Muldrow & Mark 1984; ODC-By)",
    "PhysioNet/CinC 2017, not numbers ending in 1 or 6 (Clifford et al. 2017, AliveCor; ODC-By)",
    "MIT-BIH Malignant Ventricular Ectopy (Greenwald 1986; ODC-By)",
    "PhysioNet/CinC 2015 (Clifford et al. 2015; ODC-By)",
    "MIT-BIH Atrial Fibrillation and Normal Sinus Rhythm, beat times (Moody & Mark 1983; ODC-By)",
    "All from PhysioNet (Goldberger et al. 2000)",
]


@dataclass
class Recipe:
    """`work` keeps the checkpoints. `effort` scales every number of steps and examples."""

    material: Material
    validation: Material
    work: Path
    seed: int = 0
    effort: float = 1.0
    preprocessing: Preprocessing = Preprocessing()  # noqa: RUF009

    @classmethod
    def from_data(cls, data: Path, work: Path, seed: int = 0, effort: float = 1.0) -> "Recipe":
        for name in corpus.FOLDERS:
            corpus.headers(data / name)
        work.mkdir(parents=True, exist_ok=True)
        material = Material.for_training(data)
        return cls(material, material.for_validation(data), work, seed, effort)

    def write_bundles(self, folder: Path, held_out_fold: int | None = None) -> None:
        """Train and write both bundles, leaving out one fold of vfdb and cinc2015 if asked."""
        material, phase = self.labelled[0], FINISH
        if held_out_fold is not None:
            material = material.without_fold(held_out_fold)
            phase = replace(FINISH, name=f"without-fold-{held_out_fold}", steps=FOLD_STEPS)
        network = self.train(copy.deepcopy(self.trunk), phase, material)
        self.write_ecg_bundle(folder / "mfo-tcnn", frames_onnx(network, self.preprocessing))
        self.write_window_bundle(folder / "eho-rbm", EcgModel.from_bundle(load_bundle(folder / "mfo-tcnn")))

    def train(self, network: FrameNetwork, phase: Phase, material: Material) -> FrameNetwork:
        scaled = replace(phase, steps=self._scaled(phase.steps))
        return train_frames(network, scaled, material, self.preprocessing, self.work, self.seed)

    @cached_property
    def teacher(self) -> FrameNetwork:
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        torch.manual_seed(self.seed)
        return self.train(FrameNetwork(round(self.preprocessing.rate_hz * FRAME_S)), TEACHER, self.material)

    @cached_property
    def labelled(self) -> list[Material]:
        """The training and the validation material, with the teacher's beats on their strips."""
        graph = Graph(frames_onnx(self.teacher, self.preprocessing))
        return [
            replace(part, strips=[label_beats(strip, graph, self.preprocessing) for strip in part.strips])
            for part in (self.material, self.validation)
        ]

    @cached_property
    def trunk(self) -> FrameNetwork:
        """It has seen neither vfdb nor cinc2015, so every fold can start from it."""
        return self.train(copy.deepcopy(self.teacher), MAIN, self.labelled[0])

    def beat_network(self, frames: Graph) -> tuple[BeatNetwork, list[Sequence]]:
        """Before MFO, with the validation sequences to tune it on."""
        sequences = make_sequences(self._captures(self.labelled[0], 7000, 75), self.preprocessing, frames)
        shares = {"arrhythmia": 0.45, "invented": 0.1, "strips": 0.45}
        validation = make_sequences(
            self._captures(self.labelled[1], 700, 75, shares), self.preprocessing, frames
        )
        return train_beats(sequences, self._scaled(2500), self.seed), validation

    def write_ecg_bundle(self, folder: Path, frames: bytes) -> None:
        network, validation = self.beat_network(Graph(frames))
        scores = tune_output_layer(network, validation, self.seed)
        invented = next(self._captures(self.labelled[0], 1, 20, {"invented": 1.0}))
        ecg = make_example(invented, self.preprocessing, 20).ecg.numpy()
        features = make_sequences([invented], self.preprocessing, Graph(frames))[0].features.numpy()
        manifest = Manifest(
            name="mfo-tcnn",
            version=VERSION,
            task="ecg",
            input_rate_hz=self.preprocessing.rate_hz,
            preprocessing={"threshold": self.preprocessing.threshold},
            labels=[kind.name for kind in BeatClass],
            training_data=TRAINING_DATA,
            scores={f"validation_{name}": round(score, 4) for name, score in scores.items()},
        )
        graphs = {
            "frames": (frames, {"ecg": ecg.T[None, :, None].copy()}),
            "beats": (network.to_onnx(), {"features": features.T[None, :, None].copy()}),
        }
        save_bundle(folder, manifest, graphs)

    def windows(self, model: EcgModel) -> list[Windows]:
        """For training and for validation: every strip as it is, and captures of all kinds."""
        return [
            make_windows(
                [*map(Capture.untouched, part.strips), *self._captures(part, count, 45, noisy_share=0.3)],
                model,
            )
            for part, count in zip(self.labelled, (4000, 500), strict=True)
        ]

    def write_window_bundle(self, folder: Path, model: EcgModel) -> None:
        training, validation = self.windows(model)
        columns = window_columns(training)
        graphs, scores = {}, {}
        for graph, names in columns.items():
            fitted = window_estimator(graph, self.seed).fit(
                *training.table(names, labels_of(graph, training))
            )
            scores[f"validation_{graph}"] = round(window_score(graph, fitted, names, validation), 4)
            reference = np.column_stack([validation.statistics[name][-8:] for name in names])
            graphs[graph] = (fitted.to_onnx(), {"features": reference.astype(np.float32)})
        log.info("window model: %s", scores)
        manifest = Manifest(
            name="eho-rbm",
            version=VERSION,
            task="window",
            preprocessing={f"{graph}_columns": names for graph, names in columns.items()},
            labels=list(LEVELS),
            training_data=TRAINING_DATA,
            scores=scores,
        )
        save_bundle(folder, manifest, graphs)

    def _captures(
        self,
        material: Material,
        count: int,
        seconds: float,
        shares: Mapping[str, float] = LATER_SHARES,
        noisy_share: float = 0.4,
    ) -> Iterator[Capture]:
        rng = np.random.default_rng([self.seed, count])
        return (material.draw(rng, shares, seconds, noisy_share) for _ in range(self._scaled(count)))

    def _scaled(self, count: int) -> int:
        return max(round(count * self.effort), min(count, 30))


def window_columns(windows: Windows) -> dict[str, list[str]]:
    rhythm = [name for name in windows.statistics if name not in VITALS_ONLY]
    return {"level": [name for name in rhythm if name not in RATE_COLUMNS], "rhythm": rhythm}


def labels_of(graph: str, windows: Windows) -> np.ndarray:
    return windows.levels if graph == "level" else windows.verdicts


def window_estimator(graph: str, seed: int) -> EHORBM:
    return EHORBM(
        (24,), keep=36 if graph == "level" else None, l2=40.0, gradient_iterations=300, random_state=seed
    )


def window_score(graph: str, fitted: EHORBM, columns: list[str], windows: Windows) -> float:
    """Balanced accuracy of the level; mean F1 of normal, AF and other for the rhythm."""
    table, labels = windows.table(columns, labels_of(graph, windows))
    if graph == "level":
        return float(recall_score(labels, fitted.predict(table), labels=np.unique(labels), average="macro"))
    return float(f1_score(labels, fitted.predict(table), labels=[0, 1, 2], average="macro"))


def train_ecg_models(data: Path, folder: Path, work: Path, seed: int, effort: float, folds: bool) -> None:
    """Write `mfo-tcnn` and `eho-rbm` into `folder`, and with `folds` a pair for each fold into `work`."""
    recipe = Recipe.from_data(data, work, seed, effort)
    recipe.write_bundles(folder)
    for fold in range(corpus.FOLDS if folds else 0):
        recipe.write_bundles(work / f"without-fold-{fold}", fold)
