"""Seeded random kernels give the same results before and after the toolchain."""

import ast
import random

import pytest

from tinyholter.toolchain.generate import BYTECODE

# Names that a careless pass could also generate, or shorten.
VARIABLES = ("i_end", "kept_0", "_0", "_1", "_private", "LIMIT")
HEADER = """
from array import array

from .constants import NEGATIVE as ALIAS, TABLE
from . import constants

LIMIT = const(99)

class State:
    pass

def create_state():
    state = State()
    state.words = array("i", range(-40, 40, 10))
    state.calls = array("i", [0])
    return state

@micropython.viper
def count_call(state: object) -> int:
    ptr32(state.calls)[0] += 1
    return ptr32(state.calls)[0] & 7
"""
APP = """
from . import core

def run():
    return core.run()
"""


class KernelGenerator:
    """Every variable stays within 10 bits, so that no intermediate value reaches 2**30."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._formulas = []

    def _generate_condition(self, *context):
        a, b, c = (self._generate_expression(*context) for _ in range(3))
        forms = (f"{a} < {b}", f"{a} < {b} <= {c}", f"{a} > 0 and {b} != {c}", f"{a} or {b} > {c}")
        return self._random.choice(forms)

    def _generate_expression(self, operands, depth):
        choose = self._random.choice
        if depth == 0:
            return choose(operands)
        a, b, c = (self._generate_expression(operands, choose(range(depth))) for _ in range(3))
        forms = [f"({a} + {b})", f"({a} - {b} * 3)", f"({a} >> 1 ^ {b})", f"({a} // 3 + {b} % 5)"]
        forms += [f"({a} and {b})", f"(({a} or {b}) + {c})", f"(int({a} < {b} < {c}) + {c})"]
        forms.append(f"({a} if {self._generate_condition(operands, depth - 1)} else {b})")
        if self._formulas:
            forms += 4 * [f"int({choose(self._formulas)}({a}, {b}, {c}))"]
        return choose(forms)

    def _generate_block(self, operands, counters, depth):
        choose, lines = self._random.choice, []
        for _ in range(choose((1, 2, 3))):
            value = self._generate_expression(operands, 2)
            index = choose([*VARIABLES, *counters])
            kind = choose(("assign", "store", "if", "for", "for")[: 5 if depth else 2])
            if kind == "assign":
                lines.append(f"{choose(VARIABLES)} = ({value} & 1023) - 512")
            elif kind == "store":
                lines.append(f"ptr32(state.words)[{index} & 7] = ({value} & 1023) - 512")
                lines.append(f"ptr32(state.words)[{index} & 3] {choose(('>>=', '//=', '%='))} 3")
            elif kind == "if":
                lines.append(f"if {self._generate_condition(operands, 1)}:")
                lines += self._generate_block(operands, counters, depth - 1)
                if counters:
                    lines.append(f"    {choose(('break', 'continue', 'pass', 'pass'))}")
            else:
                counter = "ij"[len(counters)]
                lines.append(f"{counter} = {choose(VARIABLES)} & 7")
                lines.append(f"_1 = {choose(VARIABLES)} & 7")
                bounds = ("3", "_1", f"2, {counter}", f"{counter} - 3, _1 + 1", "6, 0, -2", "-2, 1")
                lines.append(f"for {counter} in range({choose(bounds)}):")
                lines += self._generate_block([*operands, counter], [*counters, counter], depth - 1)
        return [f"    {line}" for line in lines]

    def generate_module(self, kernel_count):
        lines = [HEADER]
        constants = ["3", "int(ALIAS)", "int(constants.NEGATIVE)"]
        formulas = [f"formula{number}" for number in range(5)]
        for number, name in enumerate(formulas):
            self._formulas = formulas[:2] if number >= 2 else []
            body = self._generate_expression([*3 * ["a", "kept_0", "_1"], *constants, "LIMIT"], 2)
            signature = f"def {name}(a: int, kept_0: int, _1: int) -> int:"
            lines += ["@native"] * (number % 2) + ["@micropython.viper", signature]
            lines.append(f"    return {body} % 1024")
        self._formulas = formulas
        operands = [*VARIABLES, *constants, "int(count_call(state))", "ptr8(TABLE)[_0 & 1]"]
        operands += ["(_0 + i_end)", "(kept_0 - 7)", "ptr32(state.words)[kept_0 & 7]"]
        for number in range(kernel_count):
            parameters = ", ".join(f"{name}: int" for name in VARIABLES)
            lines += ["@native"] * (number % 2) + ["@micropython.viper"]
            lines.append(f"def kernel{number}(state: object, {parameters}) -> int:")
            lines += self._generate_block(operands, [], 2)
            lines.append(f"    return {' + '.join(VARIABLES)}")
        inputs = [[self._random.randint(-3, 3) for _ in VARIABLES] for _ in range(12)]
        kernels = ", ".join(f"kernel{number}" for number in range(kernel_count))
        lines.append(f"""
def run():
    results = []
    for kernel in ({kernels}):
        state = create_state()
        results.append([kernel(state, *row) for row in {inputs}])
        results.append(list(state.words) + list(state.calls))
    return results
""")
        return "\n".join(lines)


def generate_files(seed, kernel_count):
    return {
        "core/__init__.py": "from .nested.kernels import run\n__all__ = ['run']",
        "core/nested/constants.py": "NEGATIVE = const(-5)\nTABLE = b'\\x07\\xf0'",
        "core/nested/kernels.py": KernelGenerator(seed).generate_module(kernel_count),
        "app.py": APP,
    }


@pytest.mark.parametrize("seed", range(6))
def test_results_are_equal_in_cpython(create_package, seed):
    package = create_package(generate_files(seed, kernel_count=6))
    expected = package.run_source()
    assert package.run_generated("x86", "all" if seed % 3 else "marked") == expected
    if seed == 0:
        assert package.run_generated(BYTECODE) == expected


@pytest.mark.parametrize(("bits", "native"), [(32, "all"), (32, "marked"), (64, "all")])
def test_results_are_equal_under_viper(create_package, request, bits, native):
    interpreter = request.getfixturevalue(f"micropython{bits}")
    package = create_package(generate_files(f"{bits} {native}", kernel_count=16))
    program = package.generate(interpreter.arch, native)
    script = "from holter_device.app import run; print(run())"
    output = package.run_micropython(interpreter, program, script)
    assert ast.literal_eval(output) == package.run_source()
