"""The docs' links lead somewhere, and their settings exist. `tests/docs/` runs their code and commands."""

import inspect
import json
import re
from configparser import ConfigParser
from typing import get_overloads

import pytest
from airflow.configuration import retrieve_configuration_description

import airflow_provider_barca
from airflow_provider_barca import sensors, settings
from airflow_provider_barca.cli.commands import get_cli_commands
from airflow_provider_barca.provider_info import OPTIONS
from tests.docs.blocks import BLOCKS, PAGES, ROOT, blocks_in


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def reference_row(start, which=0):
    """The words of the first row, or of another, that starts with that name."""
    rows = re.findall(rf"(?m)^\| \[?`{re.escape(start)}[ (`].*", (ROOT / "docs/reference.md").read_text())
    return set(re.findall(r"[\w-]+", rows[which]))


@pytest.mark.parametrize("module", [airflow_provider_barca, sensors])
def test_the_reference_has_every_public_name_with_its_arguments(module):
    for name in module.__all__:
        public, row = getattr(module, name), reference_row(name)
        if name not in ("Artifact", "BarcaError", "NotReady"):
            function = (get_overloads(public) or [public])[-1] if inspect.isfunction(public) else public.__init__
            assert set(inspect.signature(function).parameters) - {"self", "kwargs"} <= row, name


def test_the_reference_has_every_setting_and_every_commands_options():
    assert OPTIONS.keys() <= reference_row("[barca]")
    for command in get_cli_commands()[0].subcommands:
        flags = {flag for argument in command.args for flag in argument.flags if flag.startswith("--")}
        assert flags - {"--json"} <= reference_row(command.name, which=-1), command.name


def test_every_block_is_in_a_language_that_is_tested_or_is_plain_text():
    known = ("python", "sh", "crontab", "ini", "json", "text", "mermaid")
    assert [block for block in BLOCKS if block.language not in known] == []


@pytest.mark.parametrize("block", blocks_in("ini"), ids=lambda block: block.page)
def test_settings_exist(block):
    known = retrieve_configuration_description()
    (given := ConfigParser()).read_string(block.text)
    named = [(section, option) for section in given.sections() for option in given[section]]
    assert [(section, option) for section, option in named if option not in known[section]["options"]] == []
    assert given.get("core", "xcom_backend", fallback=settings.BACKEND) == settings.BACKEND


@pytest.mark.parametrize("block", blocks_in("json"), ids=lambda block: block.page)
def test_json_parses(block):
    assert isinstance(json.loads(block.text), dict)
