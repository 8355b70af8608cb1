"""What programs that install pulsegate and use it as a library rely on."""

import ast
import pkgutil
import re
import runpy
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest
import typer

from pulsegate.cli import build_app
from pulsegate.cli.flags import ARGUMENT, with_flags
from tests.support.command import finished

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = PYPROJECT["tool"]["setuptools"]["package-dir"].values()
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
PACKAGE_OF = {
    "argon2": "argon2-cffi",
    "fhir": "fhir.resources",
    "grpc": "grpcio",
    "imblearn": "imbalanced-learn",
    "paho": "paho-mqtt",
    "pywt": "pywavelets",
    "RPi": "rpi.gpio",
    "serial": "pyserial",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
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


def test_every_import_is_declared():
    project = PYPROJECT["project"]
    lines = [*project["dependencies"], *chain(*project["optional-dependencies"].values())]
    declared = {re.match(r"[\w.-]+", line)[0].lower() for line in lines}
    modules = {
        name.partition(".")[0]
        for path in chain(*((ROOT / folder).rglob("*.py") for folder in (*FOLDERS, "tests", "examples")))
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (
            [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
        )
    }
    outside = modules - sys.stdlib_module_names - {"pulsegate", "tests", "benchmarks"}
    assert {PACKAGE_OF.get(name, name.replace("_", "-")) for name in outside} - declared == set()


def test_the_pins_hold_every_declared_package_and_no_address():
    extras = PYPROJECT["project"]["optional-dependencies"]
    pinned_extras = (extras[name] for name in extras if name != "rpi-gpio")
    pins = "".join(path.read_text() for path in (ROOT / "requirements").glob("*.txt"))
    pinned = {*re.findall(r"^([\w-]+)==", pins, re.MULTILINE), "pulsegate"}
    for line in chain(PYPROJECT["project"]["dependencies"], *pinned_extras):
        assert re.match(r"[\w.-]+", line)[0].lower().replace(".", "-") in pinned, "run: make pins"
    assert "/" not in pins


@pytest.mark.parametrize("path", sorted((ROOT / "requirements").glob("*.txt")), ids=lambda path: path.stem)
def test_every_python_gets_the_versions_that_are_tested(path):
    """uv keeps a second version once it is there, and moves the Python at which it begins."""
    names = re.findall(r"^([\w-]+)==", path.read_text(), re.MULTILINE)
    assert len(names) == len(set(names)), "delete the newer pin, and run: make pins"


@pytest.mark.parametrize(("version", "fault"), [((3, 10), "too old"), ((3, 15), "too new")])
def test_a_python_without_wheels_is_named(monkeypatch, version, fault):
    monkeypatch.setattr(sys, "version_info", (*version, 0))
    with pytest.raises(SystemExit, match=f"Python 3.{version[1]} is {fault}"):
        runpy.run_path(ROOT / "requirements/check_python.py")


def test_python_started_in_the_clone_finds_the_installed_subpackages(tmp_path):
    (installed := tmp_path / "pulsegate").mkdir()
    (installed / "__init__.py").symlink_to(ROOT / "pulsegate/__init__.py")
    (installed / "common").symlink_to(ROOT / "common")
    command = [sys.executable, "-S", "-c", "import pulsegate; print(pulsegate.InputError.__name__)"]
    environment = {"PYTHONPATH": str(tmp_path)}
    assert subprocess.check_output(command, cwd=ROOT, env=environment, text=True) == "InputError\n"
