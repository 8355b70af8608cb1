"""The manual against the product: its commands, links, examples, and the names that programs rely on."""

import json
import re
import shlex
from importlib.metadata import version

import msgspec
import pytest
import typer
from typer.testing import CliRunner

from pulsegate.analysis.result import Hrv, Summary
from pulsegate.cli import build_app
from pulsegate.gateway.config import Config
from pulsegate.gateway.lora.bridge import BridgeConfig
from pulsegate.gateway.protocol.reasons import TABLE
from pulsegate.gateway.risk.rules import RuleBase, load_rules
from pulsegate.hub.config import HubConfig, load_config
from pulsegate.hub.web import admin, alarms, health, people, study
from tests.support.systemd import DEPLOY_DIR, SERVICES, unit_settings

ROOT = DEPLOY_DIR.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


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


def blocks(page, language):
    return [code for kind, code in BLOCK.findall((ROOT / "docs" / page).read_text()) if kind == language]


def links(page):
    """Each relative one, as a path and an anchor."""
    targets = re.findall(r"\]\(([^):]+)\)", BLOCK.sub("", page.read_text()))
    parts = [target.partition("#") for target in targets]
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, _, anchor in parts]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_of_a_page_resolves(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)


def test_the_readme_leads_to_every_page():
    assert not {page.resolve() for page in PAGES[1:]} - {path for path, _ in links(PAGES[0])}


@pytest.mark.parametrize("page", ["start/notebook.md", "developing.md"])
def test_the_python_of_a_page_runs(page, tmp_path, monkeypatch):
    """The lab's pages need its libraries, so its own tests run theirs."""
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks(page, "python")), names := {})
    assert len(names["take"].beat_times_s)


@pytest.mark.parametrize("page", ["start/pilot.md", "hub/running.md"])
def test_the_hub_takes_the_config_of_a_page(page, tmp_path):
    (text,) = blocks(page, "toml")
    (path := tmp_path / "hub.toml").write_text(text)
    assert load_config(path, None, None, None) != HubConfig()


@pytest.mark.parametrize("page", ["alarms/rules.md", "alarms/background-risk.md"])
def test_the_rules_of_a_page_load(page, tmp_path):
    (text,) = blocks(page, "toml")
    (path := tmp_path / "rules.toml").write_text(text)
    assert load_rules(path) != load_rules()


def test_every_route_of_the_api_is_named():
    page = (ROOT / "docs/hub/api.md").read_text()
    for module in (admin, alarms, health, people, study):
        for route in module.router.routes:
            path = re.sub(r"\{\w+\}", "[A-Z]+", route.path.removeprefix("/api/v1/"))
            assert re.search(rf"[` ]{path}[`?]", page), route.path


def properties(schema):
    return {name for part in schema["$defs"].values() for name in part.get("properties", ())}


def unnamed(names, *pages):
    """Those that stand in no code on these pages."""
    text = BLOCK.sub("", "".join((ROOT / "docs" / page).read_text() for page in pages))
    return set(names) - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


def test_every_key_reason_and_figure_is_named():
    for kind in (Config, BridgeConfig, HubConfig, RuleBase, Summary, Hrv):
        schema = msgspec.json.schema(kind, schema_hook=lambda _: {"type": "string"})
        assert not unnamed(properties(schema), *PAGES)
    assert not unnamed(TABLE, *PAGES)


@pytest.mark.parametrize("topic", ["risk", "vitals", "alarm", "strip", "status", "lora"])
def test_every_field_of_a_message_is_named(topic):
    schema = json.loads((ROOT / f"docs/schemas/{topic}.json").read_text())
    assert not unnamed(properties(schema), *PAGES)
