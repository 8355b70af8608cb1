"""What programs that use pulsegate as a library rely on."""

import ast
import pkgutil
import re
import tomllib
from pathlib import Path

import pytest
import typer

from pulsegate.cli import build_app
from pulsegate.cli.flags import ARGUMENT, with_flags
from tests.support.command import finished

ROOT = Path(__file__).parents[1]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
LIBRARY = [
    node
    for folder in set(FOLDERS) - {"cli"}
    for path in (ROOT / folder).rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
]
DOCSTRINGS = {node.value for node in LIBRARY if isinstance(node, ast.Expr)}
TEXTS = [
    node.value
    for node in LIBRARY
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in DOCSTRINGS
]
IN_THE_DOCS_OF_0_1_0 = [
    "gateway.monitor:load_models",
    "gateway.protocol.schema",
    "gateway.protocol.signing:sign_command",
    "models.bundle:load_bundle",
    "models.bundle:save_bundle",
    "models.tables.dataset:load_dataset",
    "models.tables.dataset:from_frame",
    "models.tables.scorer:TableScorer",
    "simulators.patient:VirtualPatient",
    "simulators.rig:open_simulated",
    "simulators.scenarios:Phase",
    "simulators.scenarios:Scenario",
]
LAB_IN_THE_DOCS_OF_0_1_0 = {
    "evaluation": "evaluate",
    "export": "to_onnx",
    "networks.anfis": "ANFIS",
    "networks.attgru": "AttentionGRU",
    "networks.neighbours": "NearestNeighbours",
    "networks.rbm": "RBM",
    "networks.rbm_classifier": "RBMClassifier",
    "networks.tcnn": "TCNN",
    "optimisers": "ElephantHerding MothFlame CrowSearch BeetleSwarm WhiteShark BeeColony "
    "Genetic RandomSearch",
    "stages.imfwkca": "IMFWKCA",
    "stages.kernel_clusters": "KernelClusters",
    "stages.resampling": "KMeansOutliers Balance",
    "stages.scaling": "ColumnScaler ColumnStatistics",
    "stages.selection": "RankSelector RecursiveElimination SwarmSelector",
    "systems": "EHORBM MFOTCNN BSOANFIS AttGRUHMSI MABCKNN",
    "training": "train",
}


def flags_of(command):
    own = {flag for parameter in command.params for flag in parameter.opts}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


def test_every_public_error_has_the_one_root():
    bases = {
        node.name: set(map(ast.unparse, node.bases)) for node in LIBRARY if isinstance(node, ast.ClassDef)
    }
    errors = {name for name in bases if any(base.endswith(("Error", "Exception")) for base in bases[name])}
    roots = {name for name in errors if not bases[name] & errors and not name.startswith("_")}
    assert roots == {"PulsegateError"}


def test_the_library_names_flags_only_inside_whole_commands():
    flags = flags_of(typer.main.get_command(build_app()))
    loose = [
        text for text in TEXTS if flags & set(re.findall(r"--[a-z-]+", re.sub(r"pulsegate \w.*", "", text)))
    ]
    assert loose == []


def test_every_argument_that_a_message_names_has_a_flag():
    named = {with_flags(match[0]) for text in TEXTS for match in ARGUMENT.finditer(text)}
    assert {"--rate", "--force"} < named <= flags_of(typer.main.get_command(build_app()))


@pytest.mark.parametrize("words", [["analyze"], ["export", "ecg.edf"]])
def test_the_command_names_its_flag(tmp_path, words):
    (tmp_path / "ecg.csv").write_text("512\n513\n" * 2000)
    status, output = finished(tmp_path, words[0], "ecg.csv", *words[1:], cwd=tmp_path)
    assert status == 2 and "Give --rate" in output


def test_the_import_paths_of_release_0_1_0_work():
    assert all(pkgutil.resolve_name(f"pulsegate.{path}") for path in IN_THE_DOCS_OF_0_1_0)


def test_the_lab_import_paths_of_release_0_1_0_work():
    for module, names in LAB_IN_THE_DOCS_OF_0_1_0.items():
        assert all(pkgutil.resolve_name(f"pulsegate.models.lab.{module}:{name}") for name in names.split())
