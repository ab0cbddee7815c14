"""Rewrites a function so that a `Frame`, its new first argument, decides what its control flow means.

    if a and b:                         taken = frame.test(frame.both(a, lambda: b))
        x = A[i]                =>      if taken is not False:
                                            x = frame.assign("x", A[i])
                                        frame.merge(taken)

Every node keeps its position, so tracebacks show the user's own lines.
"""

from __future__ import annotations
import __future__

import ast
import functools
import re
from types import CodeType
from typing import Any, TypeVar

from tilewright.tracer.source import Source

_Node = TypeVar("_Node", bound=ast.AST)
_FRAME = "<frame>"  # no program can spell it


@functools.lru_cache(maxsize=1024)
def rewritten(source: Source, free_names: tuple[str, ...]) -> CodeType:
    """The code of the rewritten function. It finds `free_names` in its closure."""
    tree = source.parse()
    body = _Rewriter(tree).function()
    module = ast.parse(f"def enclosing({', '.join(free_names)}): pass")
    assert isinstance(module.body[0], ast.FunctionDef)
    module.body[0].body = [body]
    flags = source.code.co_flags & __future__.annotations.compiler_flag
    code: CodeType = compile(module, source.code.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code.replace(co_name=tree.name)


def parameters_of(tree: ast.FunctionDef) -> list[ast.arg]:
    arguments = tree.args
    starred = [argument for argument in (arguments.vararg, arguments.kwarg) if argument]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.FunctionDef) -> None:
        self._tree = tree
        self._parameters = {parameter.arg for parameter in parameters_of(tree)}
        self._temporaries = 0
        self._position: dict[str, int | None] = {}

    def function(self) -> ast.FunctionDef:
        tree = self._tree
        self._move_to(tree)
        opening = []
        for parameter in parameters_of(tree):
            annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
            method = "reference" if re.fullmatch(r"'?(\w+\.)*(Ref|Var)(\[.*\])?'?", annotation) else "declare"
            opening.append(self._set(parameter.arg, self._call(method, parameter.arg, self._get(parameter.arg))))
            parameter.annotation = None
        tree.args.posonlyargs.insert(0, self._make(ast.arg, _FRAME))
        tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
        fields: dict[str, object] = {
            **dict(ast.iter_fields(tree)),
            "name": "<body>",
            "decorator_list": [],
            "returns": None,
        }
        function = self._make(ast.FunctionDef, **fields)
        function.body = opening + self._block(tree.body)
        return function

    # Making nodes.

    def _move_to(self, node: ast.AST) -> None:
        self._position = {name: getattr(node, name) for name in node._attributes}

    def _make(self, kind: type[_Node], *fields: Any, **named: Any) -> _Node:
        return kind(*fields, **named, **self._position)

    def _get(self, name: str) -> ast.expr:
        return self._make(ast.Name, name, ast.Load())

    def _target(self, name: str) -> ast.Name:
        return self._make(ast.Name, name, ast.Store())

    def _set(self, name: str, value: ast.expr) -> ast.stmt:
        return self._make(ast.Assign, [self._target(name)], value)

    def _call(self, method: str, *arguments: ast.expr | str | int) -> ast.expr:
        nodes = [given if isinstance(given, ast.AST) else self._make(ast.Constant, given) for given in arguments]
        return self._make(ast.Call, self._make(ast.Attribute, self._get(_FRAME), method, ast.Load()), nodes, [])

    def _do(self, method: str, *arguments: ast.expr | str | int) -> ast.stmt:
        return self._make(ast.Expr, self._call(method, *arguments))

    def _later(self, value: ast.expr) -> ast.expr:
        return self._make(ast.Lambda, ast.arguments([], [], None, [], [], None, []), self.visit(value))

    def _temporary(self) -> str:
        self._temporaries += 1
        return f"<{self._temporaries}>"

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        outer = self._position
        block = []
        for statement in statements:
            self._move_to(statement)
            block.append(self._do("at", statement.lineno))
            result = self.visit(statement)
            block += result if isinstance(result, list) else [result]
        self._position = outer
        return block

    # Assignments.

    def _item(self, target: ast.Subscript) -> ast.expr:
        container = self._call("container", self.visit(target.value))
        return self._make(ast.Subscript, container, self.visit(target.slice), ast.Store())

    def _bind(self, target: ast.expr, value: ast.expr, method: str) -> list[ast.stmt]:
        if isinstance(target, ast.Name):
            return [self._set(target.id, self._call(method, target.id, value))]
        if isinstance(target, ast.Attribute):
            return [self._do("set_attribute", self.visit(target.value), target.attr, value)]
        if isinstance(target, ast.Subscript):
            return [self._make(ast.Assign, [self._item(target)], value)]
        assert isinstance(target, (ast.Tuple, ast.List))

        # Every part takes its value before any is assigned, so that swaps work.
        names = [self._temporary() for _ in target.elts]
        pattern: list[ast.expr] = []
        assignments = []
        for name, part in zip(names, target.elts):
            starred = isinstance(part, ast.Starred)
            pattern.append(self._make(ast.Starred, self._target(name), ast.Store()) if starred else self._target(name))
            assignments += self._bind(part.value if isinstance(part, ast.Starred) else part, self._get(name), method)
        unpacking = self._make(ast.Assign, [self._make(ast.Tuple, pattern, ast.Store())], self._call("unpack", value))
        return [unpacking, *assignments]

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        if len(node.targets) == 1:
            return self._bind(node.targets[0], self.visit(node.value), "assign")
        name = self._temporary()
        statements = [self._set(name, self._call("pin", self.visit(node.value)))]
        for target in node.targets:
            statements += self._bind(target, self._get(name), "assign")
        return statements

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        if isinstance(node.target, ast.Subscript):
            return [self._make(ast.AugAssign, self._item(node.target), node.op, self.visit(node.value))]
        name = self._temporary()
        old = self._make(type(node.target), **{**dict(ast.iter_fields(node.target)), "ctx": ast.Load()})
        update = self._make(ast.AugAssign, self._target(name), node.op, self.visit(node.value))
        return [self._set(name, old), update, *self._bind(node.target, self._get(name), "assign")]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value:
            return self._bind(node.target, self.visit(node.value), "assign")
        if not isinstance(node.target, ast.Name) or node.target.id not in self._parameters:
            return []
        name = node.target.id
        return [self._set(name, self._call("annotate", name, self._get(name), self._later(node.annotation)))]

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return self._make(ast.NamedExpr, node.target, self._call("assign", node.target.id, self.visit(node.value)))

    def visit_Nonlocal(self, node: ast.Nonlocal) -> list[ast.stmt]:
        return [node, *(self._do("adopt", name, self._get(name)) for name in node.names)]

    # Control flow.

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        taken = self._temporary()
        may_run = self._make(ast.Compare, self._get(taken), [ast.IsNot()], [self._make(ast.Constant, False)])
        statements = [self._set(taken, self._call("test", self.visit(node.test)))]
        statements.append(self._make(ast.If, may_run, self._block(node.body), []))
        if node.orelse:
            statements.append(
                self._make(ast.If, self._call("otherwise", self._get(taken)), self._block(node.orelse), [])
            )
        return [*statements, self._do("merge", self._get(taken))]

    def visit_Match(self, node: ast.Match) -> ast.stmt:
        node.subject = self._call("subject", self.visit(node.subject))
        for case in node.cases:
            case.body = self._block(case.body)
        return node

    def _loop(self, node: ast.For | ast.While, rounds: ast.expr, target: ast.expr | None = None) -> ast.stmt:
        if node.orelse:
            return self._do("refuse", "a loop cannot have an `else`\nhelp: keep a flag in a T.alloc_var")
        name = self._temporary()
        opening = self._bind(target, self._get(name), "declare") if target else []
        return self._make(ast.For, self._target(name), rounds, opening + self._block(node.body), [])

    def visit_For(self, node: ast.For) -> ast.stmt:
        items = self.visit(node.iter)
        if isinstance(items, ast.Call) and isinstance(items.func, ast.Name) and items.func.id == "range":
            items.func = self._call("range", items.func)
        return self._loop(node, self._call("iterate", items), node.target)

    def visit_While(self, node: ast.While) -> ast.stmt:
        return self._loop(node, self._call("repeat", self._later(node.test)))

    def visit_Break(self, node: ast.Break | ast.Continue) -> ast.stmt:
        return self._make(ast.If, self._call("jump", type(node).__name__), [node], [])

    visit_Continue = visit_Break

    def visit_With(self, node: ast.With) -> ast.stmt:
        item, *rest = node.items
        body = [self.visit_With(self._make(ast.With, rest, node.body))] if rest else self._block(node.body)
        name = self._temporary()
        opening = self._bind(item.optional_vars, self._get(name), "declare") if item.optional_vars else []
        return self._make(ast.With, [ast.withitem(self.visit(item.context_expr), self._target(name))], opening + body)

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        value = self.visit(node.value) if node.value else self._make(ast.Constant, None)
        return self._make(ast.Return, self._call("leave", value))

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        return self._do("check", self.visit(node.test), self._later(node.msg or self._make(ast.Constant, "")))

    # Expressions.

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        first, *rest = node.values
        right = rest[0] if len(rest) == 1 else self._make(ast.BoolOp, node.op, rest)
        return self._call("both" if isinstance(node.op, ast.And) else "either", self.visit(first), self._later(right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return (
            self._call("negate", self.visit(node.operand)) if isinstance(node.op, ast.Not) else self.generic_visit(node)
        )

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return self._call("choose", self.visit(node.test), self._later(node.body), self._later(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1 and not isinstance(node.ops[0], (ast.In, ast.NotIn)):
            return self.generic_visit(node)
        links = [
            part for op, right in zip(node.ops, node.comparators) for part in (type(op).__name__, self._later(right))
        ]
        return self._call("compare", self.visit(node.left), *links)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_plain = len(node.args) == 3 and not any(isinstance(argument, ast.Starred) for argument in node.args)
        if getattr(node.func, "attr", None) != "if_then_else" or not is_plain or node.keywords:
            return self.generic_visit(node)
        condition, a, b = node.args
        return self._call("call_lazily", self.visit(node.func), self.visit(condition), self._later(a), self._later(b))

    def _unchanged(self, node: ast.AST) -> ast.AST:
        return node

    # A nested function is plain Python, or is rewritten by its own decorator.
    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = visit_Name = visit_Constant = _unchanged
