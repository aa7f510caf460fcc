"""The examples in the docs run, their links lead somewhere, and the reference lists the keys that exist."""

import dataclasses
import re
import runpy
import shlex
import typing
from importlib import import_module
from pathlib import Path

import pytest
import yaml

import onthefly_sim as ots
from onthefly_sim.base.settings import Settings
from onthefly_sim.cli.main import build_parser
from onthefly_sim.config.config import Config
from onthefly_sim.turns.model import TurnModel

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if kind in language]


def pages_with(*language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pytest.mark.filterwarnings("ignore")
@pages_with("python")
def test_python_examples_run(page, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store").symlink_to(store)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, ["python"]):
        exec(compile(block, page.name, "exec"), namespace)
    assert len(namespace) > 2


@pages_with("", "sh", "bash")
def test_commands_have_the_options_that_the_docs_use(page):
    for block in blocks(page, ["", "sh", "bash"]):
        for line in re.findall(r"onthefly-sim (.*)", block.replace("\\\n", " ")):
            arguments = shlex.split(line, comments=True)
            assert callable(build_parser(arguments[0]).parse_args(arguments).run)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_config_page_lists_exactly_the_keys_with_their_defaults():
    keys = (ROOT / "docs" / "config.md").read_text().split("## Keys")[1].split("\n## ")[0]
    listed = dict(re.findall(r"^\| `(\w+)` \| `?(.*?)`? \|", keys, re.MULTILINE))
    assert list(listed) == [field.name for field in dataclasses.fields(Config)]
    described_in_words = ("levels", "targets")
    assert (
        Config(**{key: yaml.safe_load(text) for key, text in listed.items() if key not in described_in_words})
        == Config()
    )


def settings_under(kind):
    if isinstance(kind, type) and issubclass(kind, Settings):
        yield kind
        hints = typing.get_type_hints(kind)
        inner = [hints[field.name] for field in dataclasses.fields(kind)]
    else:
        inner = typing.get_args(kind)
    for one in inner:
        yield from settings_under(one)


def test_every_nested_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    models = [
        model
        for model in (*TurnModel._by_name.values(), *ots.Effect._by_name.values())
        if model.__module__.startswith("onthefly_sim.")
    ]
    kinds = {kind for root in (Config, *models) for kind in settings_under(root)}
    assert len(kinds) > 10
    keys = {field.name for kind in kinds for field in dataclasses.fields(kind)}
    assert not {key for key in keys if not re.search(rf"`[^`\n]*\b{key}\b[^`\n]*`", text)}


def test_every_public_name_loads_and_is_visible_to_type_checkers():
    source = Path(ots.__file__).read_text()
    for name, home in ots._HOMES.items():
        assert getattr(ots, name) is getattr(import_module(f"onthefly_sim.{home}"), name)
        assert f"import {name} as {name}" in source


def test_the_api_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_api.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"](), "run docs/generate_api.py"
