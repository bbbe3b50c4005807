"""The API reference is current, and has something to say about every public name."""

import importlib
import pkgutil
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import gnomon

ROOT = Path(__file__).resolve().parents[2]
tool = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "api_reference.py")))


def test_the_page_is_current():
    assert tool.PAGE.read_text().splitlines() == tool.render().splitlines(), (
        "run .venv/bin/python tools/api_reference.py"
    )


def test_the_page_has_every_public_module():
    found = {module.name for module in pkgutil.walk_packages(gnomon.__path__, "gnomon.")}
    assert {name for name in found if "._" not in name} | {"gnomon"} == set(tool.MODULES)


@pytest.mark.parametrize("name", tool.MODULES)
def test_every_public_function_and_class_has_a_docstring(name):
    module = importlib.import_module(name)
    objects = tool.public_objects(module) | {name: module}
    assert [key for key, value in objects.items() if not tool.own_doc(value)] == []


def test_an_entry_has_the_signature_the_other_spellings_and_the_docstring():
    lines = tool.render().splitlines()
    assert "- `power(a, b, /)`, `pow`: `numpy.power` of each pair of elements." in lines
    assert any(line.startswith("  - `dimshuffle(*pattern)`: Reorder the axes.") for line in lines)
