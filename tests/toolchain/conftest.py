"""Small device packages that are run three ways: as written, as generated, and on MicroPython."""

import importlib
import subprocess
from itertools import count
from textwrap import dedent

import pytest

from holter_device.core import viper_compat
from tinyholter.toolchain import build
from tinyholter.toolchain.generate import BYTECODE, generate_program

KERNEL_IMPORTS = (
    "from holter_device.core.viper_compat import const, micropython, native, ptr8, ptr32"
)
PACKAGE_NUMBERS = count()


class Package:
    """`files` maps paths to sources. Each core module gets KERNEL_IMPORTS on its first line."""

    def __init__(self, directory, files):
        self.name, self._directory = f"device{next(PACKAGE_NUMBERS)}", directory
        for path, source in {
            "__init__.py": "",
            "core/__init__.py": "__all__ = []",
            **files,
        }.items():
            target = directory / self.name / path
            target.parent.mkdir(parents=True, exist_ok=True)
            imports = KERNEL_IMPORTS + ";" * bool(source[:1].strip())
            has_imports = path.startswith("core/") and not path.endswith("__init__.py")
            source = dedent(source).replace("PACKAGE", self.name)
            target.write_text(imports + source if has_imports else source)
        importlib.invalidate_caches()

    def generate(self, arch=BYTECODE, native="all", main_source=""):
        return generate_program(importlib.import_module(self.name), arch, native, main_source)

    def run_source(self):
        return importlib.import_module(f"{self.name}.app").run()

    def run_generated(self, arch=BYTECODE, native="all"):
        """In CPython, with viper's builtins as identities."""
        name = f"device{next(PACKAGE_NUMBERS)}"
        for path, source in self.generate(arch, native).sources.items():
            target = self._directory / name / f"{path}.py"
            target.parent.mkdir(parents=True, exist_ok=True)
            source = source.replace("import micropython", "").replace("from micropython", "#")
            target.write_text(f"{KERNEL_IMPORTS}\n{source}")
        importlib.invalidate_caches()
        return importlib.import_module(f"{name}.app").run()

    def run_micropython(self, interpreter, program, script):
        output_directory = self._directory / f"build{next(PACKAGE_NUMBERS)}"
        build.compile_program(program, interpreter.arch, output_directory)
        command = interpreter.build_command("-c", script)
        return subprocess.check_output(command, cwd=output_directory, text=True)


@pytest.fixture
def create_package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for registry in ("KERNELS", "NATIVE_KERNELS"):  # numba must not see these packages' kernels
        monkeypatch.setattr(viper_compat, registry, [])
    return lambda files: Package(tmp_path, files)
