"""The symbol map: from a build's names and line numbers back to the source's."""

import ast
import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self


class SourceLine(NamedTuple):
    path: str
    number: int
    native_callees: list[str]  # native kernels that the line calls, by their names in the build


@dataclass
class SymbolMap:
    """The three name tables share their keys, so the context of a name selects the table."""

    core_globals: dict[str, str]  # dotted names, by short name
    core_fields: dict[str, str]
    private_names: dict[str, str]  # outside the core
    class_names: list[str]
    source_paths: dict[str, str]  # by each module's path on a board
    lines: dict[str, dict[int, SourceLine]]  # by file name in a traceback, then generated line

    def get_short_name(self, dotted_name: str) -> str:
        """What the linked core calls one of its functions."""
        return {name: short for short, name in self.core_globals.items()}[dotted_name]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        symbols = cls(**json.loads(path.read_text(encoding="utf-8")))
        symbols.lines = {
            name: {int(number): SourceLine(*line) for number, line in lines.items()}
            for name, lines in symbols.lines.items()
        }
        return symbols


def _find_callees(statement: ast.AST) -> list[str]:
    """Of the statement's own line, without its nested statements."""
    return [
        ast.unparse(node.func).rpartition(".")[2]
        for child in ast.iter_child_nodes(statement)
        if isinstance(child, ast.expr)
        for node in ast.walk(child)
        if isinstance(node, ast.Call)
    ]


def map_lines(
    tree: ast.Module, source: str, paths: Mapping[ast.stmt, str], native_names: Collection[str]
) -> dict[int, SourceLine]:
    """`source` is `tree` unparsed, so parsing it gives the same statements with new lines."""

    def find_statements(root: ast.stmt) -> list[ast.stmt | ast.ExceptHandler]:
        return [node for node in ast.walk(root) if isinstance(node, ast.stmt | ast.ExceptHandler)]

    lines = {}
    for original, generated in zip(tree.body, ast.parse(source).body, strict=True):
        if original in paths:
            for old, new in zip(find_statements(original), find_statements(generated), strict=True):
                callees = [name for name in _find_callees(new) if name in native_names]
                lines[new.lineno] = SourceLine(paths[original], old.lineno, callees)
    return lines
