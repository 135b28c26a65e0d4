"""Shorten names: on a board, every distinct name costs heap."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator

from tinyholter.toolchain.layout import Module, find_imports
from tinyholter.toolchain.scopes import Variable, find_variables, get_bound_name
from tinyholter.toolchain.syntax import find_names, generate_short_names

_PRIVATE_NAME = re.compile(r"_[^\W_]\w*")
_COMPOUND_NAME = re.compile(r"[A-Z]\w*|[a-z0-9]+_\w+")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_IDENTIFIER_FIELDS = ("id", "attr", "arg", "name", "asname")


def find_reserved_names(trees: Iterable[ast.AST]) -> set[str]:
    """Names that must not change: keyword arguments, and strings, which `getattr` may receive."""
    names = set()
    for tree in trees:
        for node in ast.walk(tree):
            match node:
                case ast.keyword(str(name)) | ast.Constant(str(name)):
                    names.add(name)
    return names


def find_attributes(tree: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> list[str]:
    nodes = ast.walk(tree)
    return [n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, context)]


def assign_short_names(names: Iterable[str], reserved: Collection[str]) -> dict[str, str]:
    available = (name for name in generate_short_names() if name not in reserved)
    return dict(zip(dict.fromkeys(names), available, strict=False))


def find_internal_names(modules: Iterable[Module], entry_stems: Collection[str]) -> set[str]:
    """Public functions, classes and attributes that only the firmware itself refers to.

    The host calls into the modules named in `entry_stems`, so what those define is excluded. So is
    a single lower-case word, which may also be a method of a built-in or of the runtime.
    """
    internal, external = set[str](), set[str]()
    for module in modules:
        definitions = (n for n in ast.walk(module.tree) if isinstance(n, _DEFINITIONS))
        names = {*(node.name for node in definitions), *find_attributes(module.tree, ast.Store)}
        (external if module.name.rpartition(".")[2] in entry_stems else internal).update(names)
    return {name for name in internal - external if _COMPOUND_NAME.fullmatch(name)}


def find_defined_names(tree: ast.AST) -> list[str]:
    names = [name for node in ast.walk(tree) if (name := get_bound_name(node))]
    return names + find_attributes(tree, ast.Store)


def rename_private_names(
    modules: Collection[Module], reserved: Collection[str], internal_names: Collection[str] = ()
) -> dict[str, str]:
    """Shorten the private names that `modules` define, and `internal_names`. Returns the table.

    One table serves all modules, since a class may extend a class of another module.
    """
    nodes = [node for module in modules for node in ast.walk(module.tree)]
    reserved = {*reserved, *(part for module in modules for part in module.name.split("."))}
    for module in modules:
        package_prefix = module.name.partition(".")[0] + "."
        external = (n for n in find_imports(module.tree) if not n.startswith(package_prefix))
        reserved.update(part for name in external for part in name.split("."))
    defined = [name for module in modules for name in find_defined_names(module.tree)]
    private = [
        name
        for name in defined
        if (_PRIVATE_NAME.fullmatch(name) or name in internal_names) and name not in reserved
    ]
    attributes = {name for module in modules for name in find_attributes(module.tree)}
    short_names = assign_short_names(private, reserved | attributes.difference(private))
    for node in nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [short_names.get(name, name) for name in node.names]
        for field in _IDENTIFIER_FIELDS:
            if (name := getattr(node, field, None)) in short_names:
                setattr(node, field, short_names[name])
    return short_names


def _find_outer_functions(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield child
        else:
            yield from _find_outer_functions(child)


def _rename_variable(variable: Variable, name: str) -> None:
    for node in (*variable.loads, *variable.bindings):
        setattr(node, "arg" if isinstance(node, ast.arg) else "id", name)


def rename_locals(tree: ast.Module, reserved: Collection[str]) -> None:
    """Give short names to parameters, which bytecode stores, and to the optimizer's temporaries."""
    for function in _find_outer_functions(tree):
        root = ast.Module([function])
        variables = find_variables(root)
        declared = {n for s in ast.walk(root) if isinstance(s, ast.Nonlocal) for n in s.names}
        used = {*reserved, *find_names(root), *(variable.name for variable in variables)}
        available = (name for name in generate_short_names() if name not in used)
        for variable in variables:
            is_renamable = (
                any(isinstance(node, ast.arg) for node in variable.bindings)
                and all(isinstance(node, ast.arg | ast.Name) for node in variable.bindings)
                and variable.name not in declared
                and variable.name not in reserved
            )
            if is_renamable or variable.name.startswith("<"):
                _rename_variable(variable, next(available))
