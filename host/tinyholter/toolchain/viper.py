"""Viper's static types, and the passes that depend on them."""

import ast
import copy
from collections.abc import Mapping

from tinyholter.toolchain.syntax import CASTS, VIPER, get_callee

Types = Mapping[str, str]  # of a kernel's variables: "int", "bool", "object" or a pointer type


def infer_type(node: ast.AST, types: Types) -> str:
    match node:
        case ast.Constant(bool()) | ast.Compare() | ast.UnaryOp(ast.Not()):
            return "bool"
        case ast.Constant(int()):
            return "int"
        case ast.Name(name):
            return types.get(name, "object")
        case ast.Call(ast.Name(name)) if name in (*CASTS, "bool"):
            return name
        case ast.Subscript(pointer):
            return "int" if infer_type(pointer, types).startswith("ptr") else "object"
        case ast.BinOp(operand) | ast.UnaryOp(_, operand) | ast.NamedExpr(_, operand):
            return infer_type(operand, types)
        case ast.IfExp(_, operand) | ast.BoolOp(_, [operand, *_]):
            return infer_type(operand, types)
    return "object"


def infer_variable_types(kernel: ast.FunctionDef) -> Types:
    """A variable has the type of its annotation or of its first assignment."""
    types = {
        parameter.arg: ast.unparse(parameter.annotation) if parameter.annotation else "object"
        for parameter in kernel.args.args
    }

    def visit(node: ast.AST) -> None:
        if isinstance(node, ast.For) and isinstance(node.target, ast.Name):
            types.setdefault(node.target.id, "int")
        for child in ast.iter_child_nodes(node):
            visit(child)
        if isinstance(node, ast.Assign | ast.NamedExpr):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    types.setdefault(target.id, infer_type(node.value, types))

    visit(kernel)
    return types


class _CastRemover(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return node.args[0] if get_callee(node) in CASTS else node


def convert_to_bytecode(kernel: ast.FunctionDef) -> None:
    kernel.decorator_list = [d for d in kernel.decorator_list if ast.unparse(d) != VIPER]
    _CastRemover().visit(kernel)


class _SignExtender(ast.NodeTransformer):
    def __init__(self, types: Types) -> None:
        self._types = types

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if infer_type(node.value, self._types) != "ptr32" or not isinstance(node.ctx, ast.Load):
            return node
        shifted = ast.BinOp(node, ast.LShift(), ast.Constant(32))
        return ast.BinOp(shifted, ast.RShift(), ast.Constant(32))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        # With the other operators, the low 32 bits of the result do not depend on the high bits.
        reads_sign = isinstance(node.op, ast.RShift | ast.FloorDiv | ast.Mod)
        if not reads_sign or not isinstance(node.target, ast.Subscript):
            return self.generic_visit(node)
        load = copy.deepcopy(node.target)
        load.ctx = ast.Load()
        assignment = ast.Assign([node.target], ast.BinOp(load, node.op, node.value))
        return self.generic_visit(ast.copy_location(assignment, node))


def extend_signs(kernel: ast.FunctionDef) -> None:
    """64-bit viper zero-extends a `ptr32` load. Make each load signed."""
    _SignExtender(infer_variable_types(kernel)).visit(kernel)
