"""The top-level package: its names, version and import cost."""

import subprocess
import sys
import tomllib
from pathlib import Path

import tinyholter

PYPROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))

MEASURE_IMPORT = """
import sys, time
before, start = set(sys.modules), time.process_time()
import tinyholter
print(time.process_time() - start, *set(sys.modules) - before)
"""


def test_import_loads_no_other_module_and_takes_under_50_ms():
    output = subprocess.check_output([sys.executable, "-c", MEASURE_IMPORT], text=True)
    seconds, *modules = output.split()
    assert modules == ["tinyholter"] and float(seconds) < 0.05


def test_every_exported_name_resolves():
    for name in set(tinyholter.__all__) - {"__version__"}:
        assert getattr(tinyholter, name).__name__ == name


def test_the_version_is_the_projects(holter):
    assert tinyholter.__version__ == PYPROJECT["project"]["version"]
    assert holter("--version") == f"holter {tinyholter.__version__}\n"
