"""docs/api.md follows from the public names. Each of them has a type and a docstring."""

import doctest
import importlib
import inspect
import re
import subprocess
import sys

import numpy as np
import pytest

import accel
from docs.api_page import MODULES, PAGE, text

PUBLIC = [(module, name) for module in MODULES for name in importlib.import_module(module).__all__]


def test_the_page_is_current():
    assert PAGE.read_text() == text(), "run `make docs`"


def test_the_page_has_every_public_name():
    listed = set(re.findall(r"^(?:\| `|## accel\.|`accel\.)(\w+)", PAGE.read_text(), re.MULTILINE))
    assert listed == {name for _, name in PUBLIC}


def test_importing_accel_reaches_every_module():
    code = "import accel; " + "; ".join(f"{name}.__all__" for name in MODULES)
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_accel_imports_no_library():
    code = "import sys, accel; assert 'numpy' not in sys.modules; from accel import store; store.load"
    subprocess.run([sys.executable, "-c", code], check=True)


MISTAKES = [
    "accel.opne_device(1, 2, 3)",
    "accel.open_device(1, 2, 3)",
    "accel.open_device('numpy').lod",
    "accel.Format('16')",
    "accel.layers.softmax('x')",
    "accel.cortex.gabors(sise=7)",
    "accel.cortex.max_pool(layer, 'wide')",
    "accel.cortex.max_pool(layer, 2, stride='wide')",
    "accel.sparse.encode([[1.0]], [[1.0]], 'much')",
    "accel.flow.FlowModel(method=1)",
    "accel.flow.flow_att",
    "accel.imaging.gaussian(x, 'wide')",
    "accel.imaging.gausian(x)",
]


def test_mypy_knows_every_public_name_and_finds_mistakes(tmp_path, pytestconfig):
    lines = [
        "import accel",
        "x = accel.input('x', (8, 8), accel.imaging.UINT8)",
        "layer = accel.cortex.max_pool(accel.cortex.input('image', 8), 2, stride=2)",
        *(f"reveal_type({module}.{name})" for module, name in PUBLIC),
    ]
    script = tmp_path / "script.py"
    script.write_text("\n".join(lines + MISTAKES))
    # With the project's settings, the cache that `make lint` leaves serves here too.
    command = [sys.executable, "-m", "mypy", "--no-error-summary", script]
    report = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True).stdout
    refused = {int(line) for line in re.findall(r"script\.py:(\d+): error", report)}
    assert refused == set(range(len(lines) + 1, len(lines) + len(MISTAKES) + 1)), report
    types = re.findall(r'Revealed type is "(.*)"', report)
    assert len(types) == len(PUBLIC)
    assert not [name for name, found in zip(PUBLIC, types) if found == "Any" or found.startswith("def (*Any")]


def public_objects():
    """Each public function and class, and those classes' public methods, by name."""
    found = {f"{module}.{name}": getattr(importlib.import_module(module), name) for module, name in PUBLIC}
    scenes = inspect.getmembers(accel.imaging.scenes, inspect.isfunction)
    found |= {f"accel.imaging.scenes.{name}": x for name, x in scenes if x.__module__.endswith(".scenes")}
    found = {name: x for name, x in found.items() if inspect.isclass(x) or inspect.isroutine(x)}
    for owner, members in [(name, inspect.getmembers(x)) for name, x in found.items() if inspect.isclass(x)]:
        for name, member in members:
            is_ours = str(getattr(member, "__module__", "")).startswith("accel.")
            if inspect.isroutine(member) and is_ours and (name == "__call__" or not name.startswith("_")):
                found[f"{owner}.{name}"] = member
    return found


OBJECTS = public_objects()


@pytest.mark.parametrize("name", [name for name, thing in OBJECTS.items() if ">>>" in (thing.__doc__ or "")])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        OBJECTS[name].__doc__, {"np": np, "accel": accel}, name, None, 0
    )
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed, "".join(report)


def undocumented(thing):
    text = inspect.getdoc(thing) or ""
    if not text or text.startswith(f"{thing.__name__}("):
        return ["a summary"]
    if inspect.isclass(thing) and issubclass(thing, Exception) and not inspect.isfunction(thing.__init__):
        return []
    sections = dict(re.findall(r"^(\w+):\n((?:    .*\n?|\n)+)", text, re.MULTILINE))
    described = set(re.findall(r"^    \*{0,2}(\w+): +\S", sections.get("Args", ""), re.MULTILINE))
    signature = inspect.signature(thing)
    parameters = set(signature.parameters) - {"self"}
    missing = [f"Args: {name}" for name in sorted(parameters - described)]
    if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        missing += [f"no parameter {name}" for name in sorted(described - parameters)]
    has_result = not inspect.isclass(thing) and signature.return_annotation not in (None, "None")
    if has_result and not sections.keys() & {"Returns", "Yields"}:
        missing.append("Returns")
    return missing


def test_every_public_callable_documents_its_parameters_and_result():
    assert {name: missing for name, thing in OBJECTS.items() if (missing := undocumented(thing))} == {}
