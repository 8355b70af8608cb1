"""What the wavelets, MFO, EHO and the RBM each add. It reports on test records, and chooses nothing.

python -m benchmarks.accuracy.ablation DATA_FOLDER WORK_FOLDER [wavelets] [mfo] [rbm]

WORK_FOLDER is that of `pulsegate train-shipped`.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.accuracy import arrhythmia
from pulsegate.models.bundle import SHIPPED_DIR, Graph, load_bundle, save_bundle
from pulsegate.models.ecg.analyzer import EcgModel
from pulsegate.models.ecg.beat_features import FIRST_STAGE
from pulsegate.models.lab.ecg import corpus, training
from pulsegate.models.lab.ecg.beat_training import scan_whole
from pulsegate.models.lab.ecg.frame_network import FrameNetwork
from pulsegate.models.lab.ecg.frame_training import frames_onnx, train_frames
from pulsegate.models.lab.ecg.front_end import Capture
from pulsegate.models.lab.ecg.training import Recipe
from pulsegate.models.lab.ecg.window_training import make_windows
from pulsegate.models.signal.conditioning import Preprocessing

SHORT_STEPS = 1250


def wavelets(recipe: Recipe, data: Path) -> None:
    """The same short training of the frame network behind each threshold."""
    references = [arrhythmia.Reference.read(data / "mitdb" / f"{number}.hea") for number in corpus.DS2]
    noise = arrhythmia.motion_noise(data, half=1)
    for threshold in ("none", "soft", "hard", "compromise"):
        preprocessing, work = Preprocessing(threshold=threshold), recipe.work / threshold
        work.mkdir(exist_ok=True)
        torch.manual_seed(recipe.seed)
        phase = replace(training.MAIN, steps=SHORT_STEPS, last_share=0)
        network = train_frames(FrameNetwork(), phase, recipe.labelled[0], preprocessing, work, recipe.seed)
        graph, errors = Graph(frames_onnx(network, preprocessing)), [0, 0]
        for reference in references:
            for row, ecg in enumerate((reference.ecg_mv, reference.with_noise(noise))):
                capture = Capture(recipe.material.arrhythmia[0], ecg, np.zeros(len(ecg), np.uint8), 360)
                found = scan_whole(capture, preprocessing, graph).candidates
                assert found is not None
                errors[row] += reference.errors(
                    found.time_s[found.features[:, FIRST_STAGE.index("beat_logit")] > 0]
                )
        print(f"Threshold {threshold}: {errors[0]} beat errors on DS2, {errors[1]} with noise", flush=True)


def mfo(recipe: Recipe, data: Path) -> None:
    """The shipped bundle with its output layer as gradient training left it."""
    shipped = load_bundle(SHIPPED_DIR / "mfo-tcnn")
    network, _ = recipe.beat_network(shipped.graphs["frames"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(SHIPPED_DIR / "mfo-tcnn", Path(scratch) / "mfo-tcnn"))
        graphs = {
            "frames": (
                (folder / "frames.onnx").read_bytes(),
                {"ecg": np.load(folder / "frames.reference.npz")["ecg"]},
            ),
            "beats": (network.to_onnx(), {"features": np.load(folder / "beats.reference.npz")["features"]}),
        }
        save_bundle(folder, shipped.manifest, graphs)
        print("Without MFO:")
        arrhythmia.report(data, corpus.DS2, 1, Path(scratch), Path(scratch), with_peers=False)


def rbm(recipe: Recipe, data: Path) -> None:
    model = EcgModel.from_bundle(load_bundle(SHIPPED_DIR / "mfo-tcnn"))
    learnt, _ = recipe.windows(model)
    tests = {
        "level": [corpus.arrhythmia_track(data, number) for number in corpus.DS2],
        "rhythm": corpus.strip_tracks(data, corpus.STRIP_TEST_DIGITS),
    }
    variants: dict[str, dict[str, object]] = {
        "as shipped": {},
        "without EHO": {"optimiser": None},
        "without the RBM": {"hidden": ()},
        "without ranking": {"keep": None},
        "EHO alone": {"gradient": False},
    }
    for graph, columns in training.window_columns(learnt).items():
        test = make_windows(map(Capture.untouched, tests[graph]), model)
        for name, parameters in variants.items():
            estimator = training.window_estimator(graph, recipe.seed).set_params(**parameters)
            estimator.fit(*learnt.table(columns, training.labels_of(graph, learnt)))
            print(
                f"{graph}, {name}: {training.window_score(graph, estimator, columns, test):.3f}", flush=True
            )


if __name__ == "__main__":
    data_folder, work_folder, *parts = sys.argv[1:]
    shipped_recipe = Recipe.from_data(Path(data_folder), Path(work_folder))
    for part in (wavelets, mfo, rbm):
        if not parts or part.__name__ in parts:
            part(shipped_recipe, Path(data_folder))
