"""Source that cannot be compiled correctly is rejected with its file, line and reason."""

import re
from textwrap import dedent, indent

import pytest

from tinyholter.errors import HolterError
from tinyholter.toolchain import build

CORE_INDEX = "from .dsp.main import run\n__all__ = ['run']"
PREAMBLE = """
LARGE = const(1 << 29)
def helper(): pass
@micropython.viper
def store(words: ptr32) -> int:
    words[0] += 1
    return 1
"""
# Each source marks the line that the error must name with `#!`.
KERNEL_BODIES = [
    ("return 1073741824 #!", "2**30"),
    ("return a + int(LARGE) * 2 #!", "2**30"),
    ("return a / 2 #!", "`/`"),
    ("return a ** 2 #!", "`**`"),
    ("return a + (a > 1) #!", "booleans"),
    ("flag = a > 1\na += flag #!", "booleans"),
    ("return int(bool(a)) #!", "0 or 1"),
    ("values = [a] #!", "allocate"),
    ("return a * 0.5 #!", "integer"),
    ("values = bytearray(a) #!", "not a kernel"),
    ("helper() #!", "not a kernel"),
    ("state.field = state #!", "allocate"),
    ("for i in state.words: pass #!", "range()"),
    ("for i in range(0, 9, a): pass #!", "step"),
    ("for i in range(int(store(state))): pass #!", "side effect"),
    ("ptr32(state)[int(store(state))] >>= 1 #!", "side effect"),
    ("for i in range(a): #!\n    i += 1", "assigned inside"),
    ("for i in range(a): #!\n    for i in range(2): pass", "assigned inside"),
    ("for i in range(a): pass\nreturn i #!", "read after"),
    ("i = 0\nwhile a:\n    a -= i #!\n    for i in range(a): pass", "read after"),
    ("while a:\n    for i in range(a): pass\n    if a: break\n    i = 0\na = i #!", "read after"),
    ("store(words=state) #!", "keyword"),
    ("store(state, a) #!", "takes 1 arguments, got 2"),
    ("words = ptr32(state)\nstore(words) #!", "pass the array"),
    ("return int(a if a else store(state)) #!", "int and object"),
]
CORE_SOURCES = [
    ("@micropython.viper\ndef run(a: int = 1): pass #!", "default"),
    ("@micropython.viper\ndef run(range: int): pass #!", "shadows"),
    ("@micropython.viper\ndef run(a: int):\n    return a #!", "return annotation"),
    ("@micropython.viper\n@native\ndef run(): pass #!", "@native above"),
    ("TABLE = [1]\ndef run(): return TABLE[0] #!", "is a list"),
    ("TABLE = {}\ndef run(): TABLE[0] = 1 #!", "is a dict"),
    ("import struct\ndef run(): return struct.calcsize('B') #!", "struct|calcsize"),
    ("COUNT = 0\ndef run():\n    global COUNT #!\n    COUNT += 1", "`global`"),
    ("def run():\n    from . import main #!", "`import`"),
    ("def run(): return lambda: 1 #!", "nested"),
    ("def run(): return missing #!", "undefined"),
    ("def run(state, name): return getattr(state, name) #!", "computed"),
    ("def run(state): return state.__dict__ #!", "__dict__"),
    ("def run(): pass\nrun.flag = 1 #!", "top level"),
]
APP_SOURCES = [
    ("from .other import * #!", "import \\*"),
    ("import PACKAGE.other #!", "flattens"),
    ("from . import drivers #!", "flattens"),
    ("from .missing import name #!", "not in the build"),
    ("from .core.dsp.main import run #!", "__all__"),
    ("from .core import helper #!", "__all__"),
    ("from . import core\ndef run(): core.helper() #!", "__all__"),
    ("def run(self, name): getattr(self, '_on_' + name)() #!", "computed"),
    ("def run(): return globals() #!", "globals"),
    ("@micropython.viper\ndef run(a: int) -> int:\n    return a / 2 #!", "`/`"),
]


def get_marked_line(source):
    return source[: source.index("#!")].count("\n") + 1


def assert_rejected(create_package, path, source, reason):
    files = {"core/__init__.py": CORE_INDEX, "core/dsp/main.py": "\ndef run(): pass"}
    package = create_package({**files, "other.py": "", "drivers/__init__.py": "", path: source})
    with pytest.raises(HolterError, match=rf"/{path}:{get_marked_line(source)}: .*({reason})"):
        package.generate()


@pytest.mark.parametrize(("body", "reason"), KERNEL_BODIES)
def test_kernel_rules(create_package, body, reason):
    header = "@micropython.viper\ndef run(state: object, a: int) -> int:\n"
    source = PREAMBLE + header + indent(body, "    ")
    assert_rejected(create_package, "core/dsp/main.py", source, re.escape(reason))


@pytest.mark.parametrize(("source", "reason"), CORE_SOURCES)
def test_core_rules(create_package, source, reason):
    assert_rejected(create_package, "core/dsp/main.py", "\n" + source, reason)


@pytest.mark.parametrize(("source", "reason"), APP_SOURCES)
def test_rules_outside_the_core(create_package, source, reason):
    assert_rejected(create_package, "app.py", source, reason)


def test_an_error_of_mpy_cross_names_the_source_line(create_package, tmp_path):
    source = dedent("""

        @micropython.viper
        def run(state: object) -> int:
            return state
    """)
    package = create_package({"core/__init__.py": CORE_INDEX, "core/dsp/main.py": source})
    with pytest.raises(HolterError, match=r"/core/dsp/main.py:[45]: .*ViperTypeError"):
        build.compile_program(package.generate("rv32imc"), "rv32imc", tmp_path / "output")
