"""Reject source whose build would not behave as CPython runs it."""

import ast
from collections.abc import Collection, Iterator

from tinyholter.toolchain import viper
from tinyholter.toolchain.optimize import Kernels, has_side_effects
from tinyholter.toolchain.syntax import (
    KERNEL_BUILTINS,
    POINTER_CASTS,
    UnsupportedCodeError,
    evaluate_integer,
    find_names,
    get_callee,
)

_SMALL_INT_LIMIT = 1 << 30  # on a 32-bit board, a larger literal is a heap object
_KERNEL_NODES = (
    ast.Assign, ast.AugAssign, ast.Break, ast.Continue, ast.Expr, ast.For, ast.If, ast.Pass,
    ast.Return, ast.While, ast.Attribute, ast.BinOp, ast.BoolOp, ast.Call, ast.Compare,
    ast.Constant, ast.IfExp, ast.Name, ast.NamedExpr, ast.Subscript, ast.UnaryOp,
)  # fmt: skip
_ATTRIBUTE_BUILTINS = ("getattr", "setattr", "hasattr", "delattr")
_NAMESPACE_BUILTINS = ("globals", "locals", "vars", "dir", "eval", "exec", "__import__")


def _walk_body(function: ast.FunctionDef | ast.ClassDef) -> Iterator[ast.AST]:
    return (node for statement in function.body for node in ast.walk(statement))


def _check_construct(node: ast.AST) -> str | None:
    match node:
        case ast.BinOp(op=ast.Div()) | ast.AugAssign(op=ast.Div()):
            return "`/` gives a float; use `//` or a shift"
        case ast.expr() if (value := evaluate_integer(node)) is not None:
            if not -_SMALL_INT_LIMIT < value < _SMALL_INT_LIMIT:
                return f"constant {value} is not below 2**30 in magnitude"
        case ast.BinOp(op=ast.Pow()) | ast.AugAssign(op=ast.Pow()):
            return "viper has no `**`"
        case ast.Compare(ops=operators) if any(
            isinstance(operator, ast.In | ast.NotIn | ast.Is | ast.IsNot) for operator in operators
        ):
            return "viper has no `in` or `is` for integers"
        case ast.Constant(value) if not isinstance(value, int | bytes):
            return f"constant {value!r} is neither an integer nor bytes"
        case ast.Attribute(ctx=ast.Store()):
            return "a kernel must not allocate: assign attributes in `init_state`"
        case ast.expr() | ast.stmt() if not isinstance(node, _KERNEL_NODES):
            return f"a kernel must not allocate: {type(node).__name__} is not supported"
    return None


def _check_call(node: ast.Call, kernels: Kernels, types: viper.Types) -> str | None:
    callee = get_callee(node) or ""
    if node.keywords:
        return "viper has no keyword arguments"
    if callee in types or (callee not in kernels and callee not in KERNEL_BUILTINS):
        return f"a kernel must not allocate: `{ast.unparse(node.func)}` is not a kernel"
    expected_count = len(kernels[callee].args.args) if callee in kernels else 1
    if callee != "range" and len(node.args) != expected_count:
        return f"`{callee}` takes {expected_count} arguments, got {len(node.args)}"
    if callee == "bool" and viper.infer_type(node.args[0], types) == "int":
        return "viper's bool() does not reduce an integer to 0 or 1; compare it with 0"
    if callee not in POINTER_CASTS and any(
        viper.infer_type(argument, types) in POINTER_CASTS for argument in node.args
    ):
        return f"a pointer is passed to `{callee}` as an address; pass the array"
    return None


def _check_types(node: ast.AST, types: viper.Types, conditions: set[ast.AST]) -> str | None:
    def infer_types(*operands: ast.expr) -> set[str]:
        return {viper.infer_type(operand, types) for operand in operands}

    operand_types: set[str] = set()
    branch_types: set[str] = set()
    match node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            operand_types = infer_types(left, right)
        case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), operand):
            operand_types = infer_types(operand)
        case ast.Compare(left, _, comparators):
            operand_types = infer_types(left, *comparators)
        case ast.IfExp(_, body, orelse):
            branch_types = infer_types(body, orelse)
        case ast.BoolOp(_, values) if node not in conditions:
            branch_types = infer_types(*values)
    if "bool" in operand_types:
        return "viper has no arithmetic on booleans; wrap the operand in int()"
    if operand_types.intersection(POINTER_CASTS):
        return "a pointer is an array outside viper, so it must not be an operand"
    if len(branch_types) > 1 and branch_types != {"int", "bool"}:
        # Viper gives the result one branch's type, and reads the other's bits as that type.
        return f"branches have types {' and '.join(sorted(branch_types))}; wrap calls in int()"
    return None


def _find_conditions(kernel: ast.FunctionDef) -> set[ast.AST]:
    """The expressions that compile to jumps, and so have no value."""
    conditions: set[ast.AST] = set()
    for node in ast.walk(kernel):  # parents come first
        match node:
            case ast.If(test) | ast.While(test) | ast.IfExp(test):
                conditions.add(test)
            case ast.BoolOp() | ast.UnaryOp(ast.Not()) if node in conditions:
                conditions.update(ast.iter_child_nodes(node))
    return conditions


def _check_evaluation_order(node: ast.AST, pure_kernels: Collection[str]) -> str | None:
    match node:
        case ast.For(iter=bounds) if has_side_effects(bounds, pure_kernels):
            return "a bound of range() has a side effect; MicroPython evaluates `stop` first"
        case ast.AugAssign(ast.Subscript(pointer, index)) if any(
            has_side_effects(part, pure_kernels) for part in (pointer, index)
        ):
            return "the target of an augmented assignment has a side effect"
    return None


def _check_loop(node: ast.For) -> str | None:
    match node:
        case ast.For(ast.Name(counter), ast.Call(ast.Name("range"), [_, *others]), body):
            if len(others) > 1 and not evaluate_integer(others[1]):
                return "the step of range() must be a nonzero constant"
            if any(counter in find_names(statement, ast.Store) for statement in body):
                return f"loop counter `{counter}` is assigned inside its loop"
            return None
    return "a kernel must not allocate: `for` needs one counter and range()"


def _trace_counters(block: list[ast.stmt], expired: set[str], at_jumps: set[str]) -> set[str]:
    """Data-flow analysis of the counters of finished loops, whose values differ between builds.

    `expired` holds those at the start of `block`, and the result those at its end. `at_jumps`
    collects those at each `break` and `continue`.
    """

    def check_loads(node: ast.AST, counters: set[str]) -> None:
        names = find_names(node, ast.Load)
        if isinstance(node, ast.AugAssign):
            names |= find_names(node.target)
        if stale := sorted(names & counters):
            raise UnsupportedCodeError(node, f"loop counter `{stale[0]}` is read after its loop")

    for statement in block:
        match statement:
            case ast.If(test, body, orelse):
                check_loads(test, expired)
                branches = [_trace_counters(branch, expired, at_jumps) for branch in (body, orelse)]
                expired = branches[0] | branches[1]
            case ast.For() | ast.While():
                counter = find_names(statement.target) if isinstance(statement, ast.For) else set()
                if isinstance(statement, ast.For):
                    check_loads(statement.iter, expired)
                for _ in range(2):  # the second pass follows the loop's back edge
                    inner_jumps: set[str] = set()
                    at_end = _trace_counters(statement.body, expired - counter, inner_jumps)
                    expired = expired | at_end | inner_jumps | counter
                if isinstance(statement, ast.While):
                    check_loads(statement.test, expired)
                expired = expired | _trace_counters(statement.orelse, expired, at_jumps)
            case ast.Break() | ast.Continue():
                at_jumps |= expired
            case _:
                check_loads(statement, expired)
                if isinstance(statement, ast.Assign):
                    expired = expired - {t.id for t in statement.targets if isinstance(t, ast.Name)}
    return expired


def validate_kernel(
    kernel: ast.FunctionDef, kernels: Kernels, pure_kernels: Collection[str]
) -> None:
    """Enforce the kernel rules of docs/architecture.md, once constants are substituted.

    They apply to every kernel, so that each can be compiled to viper or to bytecode.
    """
    signature = kernel.args
    if signature.defaults or signature.kwonlyargs or signature.vararg or signature.kwarg:
        raise UnsupportedCodeError(kernel, "viper has no default, keyword or variadic arguments")
    if signature.posonlyargs:
        raise UnsupportedCodeError(kernel, "MicroPython has no `/` in a parameter list")
    types, conditions = viper.infer_variable_types(kernel), _find_conditions(kernel)
    if shadowed := sorted(types.keys() & KERNEL_BUILTINS):
        raise UnsupportedCodeError(kernel, f"variable `{shadowed[0]}` shadows a viper builtin")
    iterables = {node.iter for node in ast.walk(kernel) if isinstance(node, ast.For)}
    for node in _walk_body(kernel):
        reason = _check_construct(node) or _check_types(node, types, conditions)
        match node:
            case ast.Call(ast.Name("range")) if node not in iterables:
                reason = "a kernel must not allocate: range() is outside a `for`"
            case ast.Call():
                reason = reason or _check_call(node, kernels, types)
            case ast.For():
                reason = _check_loop(node)
            case ast.Return(ast.expr()) if not kernel.returns:
                reason = "a kernel that returns a value needs a return annotation"
        if reason := reason or _check_evaluation_order(node, pure_kernels):
            raise UnsupportedCodeError(node, reason)
    _trace_counters(kernel.body, set(), set())


def validate_reflection(tree: ast.AST, *, is_core: bool) -> None:
    """A name in a string literal is never shortened, but a computed name cannot be followed."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(callee), [_, name, *_]) if callee in _ATTRIBUTE_BUILTINS:
                literals = [n.value for n in ast.walk(name) if isinstance(n, ast.Constant)]
                is_private = any(str(literal).startswith("_") for literal in literals[:1])
                if not isinstance(name, ast.Constant) and (is_core or is_private):
                    raise UnsupportedCodeError(
                        node, f"{callee}() with a computed name: the build shortens names"
                    )
            case ast.Call(ast.Name(name)) | ast.Attribute(_, "__dict__" as name) if (
                name in _NAMESPACE_BUILTINS or isinstance(node, ast.Attribute)
            ):
                raise UnsupportedCodeError(node, f"`{name}` exposes names that the build changes")


def validate_declarations(tree: ast.Module) -> None:
    """For a module whose top level does not run on a board in its original order, if at all."""
    for statement in tree.body:
        match statement:
            case ast.Import() | ast.ImportFrom() | ast.FunctionDef() | ast.ClassDef():
                continue
            case ast.Assign(targets) if all(isinstance(t, ast.Name | ast.Tuple) for t in targets):
                continue
            case ast.AnnAssign(ast.Name()):
                continue
        raise UnsupportedCodeError(
            statement, "the build does not run this statement; only definitions may be at top level"
        )


def validate_core_definition(definition: ast.FunctionDef | ast.ClassDef) -> None:
    validate_reflection(definition, is_core=True)
    methods = definition.body if isinstance(definition, ast.ClassDef) else []
    for node in _walk_body(definition):
        match node:
            case ast.Global() | ast.Import() | ast.ImportFrom():
                keyword = "global" if isinstance(node, ast.Global) else "import"
                raise UnsupportedCodeError(node, f"`{keyword}` in a function: the core is linked")
            case ast.Lambda() | ast.FunctionDef() | ast.ClassDef() if node not in methods:
                raise UnsupportedCodeError(node, "the linker does not support nested definitions")
