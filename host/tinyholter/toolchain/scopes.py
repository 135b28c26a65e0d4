"""Resolve each name to its variable by Python's scope rules."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Variable:
    name: str
    scope: ast.AST  # the root of the tree for a global or a builtin
    bindings: list[ast.AST] = field(default_factory=list)
    loads: list[ast.Name] = field(default_factory=list)


def get_parameters(arguments: ast.arguments) -> list[ast.arg]:
    variadic = [parameter for parameter in (arguments.vararg, arguments.kwarg) if parameter]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *variadic]


def get_bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return name
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.alias(name, alias):
            return alias or name.partition(".")[0]
        case ast.ExceptHandler():
            return node.name
    return None


def _split_children(node: ast.AST) -> tuple[list[ast.AST], list[ast.AST]]:
    """The children that run in the enclosing scope, and those in the node's own scope.

    Annotations are in neither: MicroPython does not evaluate them.
    """
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            if isinstance(node, ast.Lambda):
                return [*defaults], [*get_parameters(node.args), node.body]
            return [*node.decorator_list, *defaults], [*get_parameters(node.args), *node.body]
        case ast.ClassDef():
            return [*node.decorator_list, *node.bases, *node.keywords], [*node.body]
        case ast.arg():
            return [], []
        case ast.AnnAssign(target, _, value):
            return [target, *([value] if value else [])], []
    children = list(ast.iter_child_nodes(node))
    if not isinstance(node, _COMPREHENSIONS):
        return children, []
    first = node.generators[0]
    others = [child for child in children if child is not first]
    return [first.iter], [first.target, *first.ifs, *others]


def _walk_scope(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        yield from _walk_scope(_split_children(node)[0])


def find_variables(root: ast.Module) -> list[Variable]:
    variables: dict[tuple[ast.AST, str], Variable] = {}

    def visit_scope(scope: ast.AST, body: list[ast.AST], enclosing: Mapping[str, ast.AST]) -> None:
        nodes = list(_walk_scope(body))
        owners = {**enclosing}
        owners |= {name: scope for node in nodes if (name := get_bound_name(node))}
        for node in nodes:
            if isinstance(node, ast.Global):
                owners |= dict.fromkeys(node.names, root)
            elif isinstance(node, ast.Nonlocal):
                owners |= {name: enclosing[name] for name in node.names}
            elif isinstance(node, _COMPREHENSIONS):  # `:=` binds outside the comprehension
                targets = (n.target.id for n in ast.walk(node) if isinstance(n, ast.NamedExpr))
                owners = owners | dict.fromkeys(targets, scope)
            elif isinstance(node, ast.NamedExpr) and isinstance(scope, _COMPREHENSIONS):
                owners[node.target.id] = enclosing[node.target.id]
        for node in nodes:
            bound_name = get_bound_name(node)
            if name := bound_name or (node.id if isinstance(node, ast.Name) else None):
                owner = owners.get(name, root)
                variable = variables.setdefault((owner, name), Variable(name, owner))
                if isinstance(node, ast.Name) and not bound_name:
                    variable.loads.append(node)
                else:
                    variable.bindings.append(node)
            if inner := _split_children(node)[1]:
                visit_scope(node, inner, enclosing if isinstance(scope, ast.ClassDef) else owners)

    visit_scope(root, [*root.body], {})
    return list(variables.values())
