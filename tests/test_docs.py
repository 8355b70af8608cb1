"""The commands in the manual and in the units, parsed by the real command line."""

import re
import shlex
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from pulsegate.cli import build_app
from tests.support.systemd import DEPLOY_DIR, SERVICES, unit_settings

PAGES = [DEPLOY_DIR.parent / "README.md", *DEPLOY_DIR.parent.glob("docs/**/*.md")]


def documented():
    """Those in shell blocks, and those that a sentence gives with sudo."""
    text = "\n".join(page.read_text() for page in PAGES)
    shell = "\n".join(
        [*re.findall(r"```sh\n(.*?)```", text, re.DOTALL), *re.findall(r"`(sudo [^`]+)`", text)]
    )
    found = re.findall(r"(?:^ *|sudo |exec hub |&& |\()pulsegate(-hub)? ([^\n#&>)]+)", shell, re.MULTILINE)
    return sorted({f"hub {rest}" if hub else rest for hub, rest in found})


def parse(line):
    command, words = typer.main.get_command(build_app()), shlex.split(line)
    while words and words[0] in getattr(command, "commands", {}):
        command = command.commands[words.pop(0)]
    context = command.make_context("pulsegate", list(words))
    assert not hasattr(command, "commands") or words[0].startswith("--"), "no such command"
    return context.params


@pytest.mark.parametrize("line", documented())
def test_a_documented_command_parses(line):
    assert parse(line)


def test_the_version_is_that_of_the_package():
    assert CliRunner().invoke(build_app(), "--version").stdout == f"pulsegate {version('pulsegate')}\n"


@pytest.mark.parametrize("service", SERVICES)
def test_a_unit_starts_a_real_command_with_its_own_config(service):
    params = parse(unit_settings(service)["ExecStart"][0].split(maxsplit=1)[1])
    assert str(params["config"]).startswith(f"/etc/{service}/")
