"""docs/api.md lists exactly the public names, and the built-in plugins import no others."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SECTIONS = re.findall(r"^## (tomoloom\S*)\n(.*?)(?=^## )", (ROOT / "docs/api.md").read_text("utf-8"), re.S | re.M)
LISTED = {module: set(re.findall(r"^### `(\w+)`", entries, re.M)) for module, entries in SECTIONS}


@pytest.mark.parametrize("module", LISTED)
def test_the_page_lists_what_a_module_offers(module):
    assert LISTED[module] == set(import_module(module).__all__)


def test_plugins_import_only_listed_names():
    unlisted = [
        f"{path.name}: {node.module}.{alias.name}"
        for path in (ROOT / "plugins").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "tomoloom"
        for alias in node.names
        if alias.name not in LISTED.get(node.module, ())
    ]
    assert unlisted == []


def test_no_folder_has_over_twenty_python_files():
    folders = [path.parent for top in ("pipeline", "plugins", "flows", "tests") for path in (ROOT / top).rglob("*.py")]
    assert [folder for folder in set(folders) if folders.count(folder) > 20] == []
