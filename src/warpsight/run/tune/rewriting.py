"""Making placed edits in a copy of a file, in the file's own style, and leaving every other byte as it is."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import libcst as cst

from warpsight.run.injected.warpsight_injected.tuner.messages import SourceEdit
from warpsight.run.tune.source_edits import ParsedSource, PlacedEdit, argument_index

_TIGHT_EQUALS = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
_COMMA = cst.Comma(whitespace_after=cst.SimpleWhitespace(" "))


def rewrite(file: ParsedSource, edits: Sequence[PlacedEdit]) -> bytes:
    """The file's content with these edits."""
    return file.module.visit(_Rewriter(file, edits)).bytes


class _Rewriter(cst.CSTTransformer):
    """Changes expressions as it leaves them, and statements as it leaves the block that holds them."""

    def __init__(self, file: ParsedSource, edits: Sequence[PlacedEdit]) -> None:
        self._edits: dict[cst.CSTNode, list[SourceEdit]] = defaultdict(list)
        strings = [node.quote for node in file.positions if isinstance(node, cst.SimpleString)]
        prefers_single_quotes = strings.count("'") > strings.count('"')
        for placed in edits:
            code = placed.edit.code.replace('"', "'") if prefers_single_quotes else placed.edit.code
            edit = placed.edit._replace(code=code)
            is_repeated = any(other._replace(site=edit.site) == edit for other in self._edits[placed.node])
            if not is_repeated:  # as for two calls of a model in one statement
                self._edits[placed.node].append(edit)
        first_use = min((placed.line for placed in edits if re.search(r"\btorch\.", placed.edit.code)), default=None)
        if first_use and not _imports_torch(file):
            self._edits[_place_for_import(file, first_use)].insert(0, SourceEdit("add_import"))

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if isinstance(original_node, (cst.Module, cst.IndentedBlock)):
            return updated_node.with_changes(body=self._statements(original_node.body, updated_node.body))
        if isinstance(original_node, cst.BaseStatement):
            return updated_node
        for edit in self._edits.get(original_node, ()):
            if edit.action == "remove_call":
                return cst.RemoveFromParent()
            updated_node = _EXPRESSION_EDITS[edit.action](updated_node, edit)
        return updated_node

    def _statements(self, originals: Sequence[Any], statements: Sequence[Any]) -> list[Any]:
        body: list[Any] = []
        orphans: Sequence[cst.EmptyLine] = ()
        """The comments and blank lines above a statement that was removed."""
        for original, statement in zip(originals, statements, strict=True):
            statement = statement.with_changes(leading_lines=[*orphans, *statement.leading_lines])
            edited = _edit_statement(statement, self._edits.get(original, ()))
            orphans = () if edited else statement.leading_lines
            body += edited
        return body


def _edit_statement(statement: Any, edits: Sequence[SourceEdit]) -> list[Any]:
    """The statements that take the place of this one."""
    imports: list[Any] = []
    added: list[Any] = []
    replacement = [statement]
    for edit in edits:
        if edit.action == "add_import":
            imports.append(cst.parse_statement("import torch"))
        elif edit.action in ("add_line", "add_line_before_function"):
            added += cst.parse_module(edit.code).body
        elif edit.action == "remove_call":
            replacement = []
        elif edit.action == "unwrap_block":
            replacement = _without_context(statement, edit)
        elif edit.action == "decorate":
            decorator = cst.Decorator(cst.parse_expression(edit.code))
            replacement = [statement.with_changes(decorators=[decorator, *statement.decorators])]
        elif replacement:
            block = cst.IndentedBlock([replacement[0].with_changes(leading_lines=[])])
            items = [cst.WithItem(cst.parse_expression(edit.code))]
            replacement = [cst.With(items, block, leading_lines=replacement[0].leading_lines)]
    if added and replacement:
        # A comment above the statement stays with it, and the blank lines above that go above what is added.
        lines = replacement[0].leading_lines
        blank = list(takewhile(lambda line: line.comment is None, lines))
        replacement[0] = replacement[0].with_changes(leading_lines=lines[len(blank) :])
        added = _under(blank, added)
    return [*imports, *added, *replacement]


def _without_context(statement: cst.With, edit: SourceEdit) -> list[Any]:
    """A `with` statement less the call that the edit names, or just its body if it has no other."""

    def is_named(item: cst.WithItem) -> bool:
        callee = cst.Module([]).code_for_node(item.item.func) if isinstance(item.item, cst.Call) else ""
        return re.search(f"(?:{edit.callee})$", callee) is not None

    items = [item for item in statement.items if not is_named(item)]
    if not items:
        return _under(statement.leading_lines, list(statement.body.body))
    items[-1] = items[-1].with_changes(comma=statement.items[-1].comma)
    return [statement.with_changes(items=items)]


def _under(lines: Sequence[cst.EmptyLine], statements: list[Any]) -> list[Any]:
    """The statements, with these comments and blank lines above the first."""
    return [statements[0].with_changes(leading_lines=[*lines, *statements[0].leading_lines]), *statements[1:]]


def _imports_torch(file: ParsedSource) -> bool:
    """Whether the name `torch` is bound outside of any function."""
    for node in file.positions:
        if isinstance(node, cst.Import) and not any(
            isinstance(outer, cst.FunctionDef) for outer in file.ancestors(node)
        ):
            for alias in node.names:
                if (alias.evaluated_alias or alias.evaluated_name.partition(".")[0]) == "torch":
                    return True
    return False


def _place_for_import(file: ParsedSource, first_use: int) -> cst.CSTNode:
    """The top-level statement after the last import above line `first_use`, or else the one that holds that line."""
    above = [statement for statement in file.module.body if file.positions[statement].start.line <= first_use]
    for index in reversed(range(len(above) - 1)):
        statement = above[index]
        if isinstance(statement, cst.SimpleStatementLine) and isinstance(
            statement.body[0], (cst.Import, cst.ImportFrom)
        ):
            return above[index + 1]
    return above[-1]


def _set_argument(call: cst.Call, edit: SourceEdit) -> cst.Call:
    value, arguments = cst.parse_expression(edit.code), list(call.args)
    index = argument_index(call, edit)
    if index is not None:
        arguments[index] = arguments[index].with_changes(value=value)
        return call.with_changes(args=arguments)
    added = cst.Arg(value, cst.Name(edit.name), _TIGHT_EQUALS)
    if not arguments:
        return call.with_changes(args=[added])
    last = arguments[-1]
    if isinstance(last.value, cst.GeneratorExp):  # a lone one needs no parentheses of its own
        last = last.with_changes(value=_parenthesized(last.value))
    line_break = _line_break_between_arguments(call)
    separator = cst.Comma(whitespace_after=line_break) if line_break else _COMMA
    if last.star == "**":
        return call.with_changes(args=[*arguments[:-1], added.with_changes(comma=separator), last])
    ending = last.comma.whitespace_after if isinstance(last.comma, cst.Comma) else last.whitespace_after_arg
    if line_break and isinstance(ending, cst.ParenthesizedWhitespace):  # a comment stays on its argument's line
        separator = cst.Comma(whitespace_after=line_break.with_changes(first_line=ending.first_line))
        ending = ending.with_changes(first_line=cst.TrailingWhitespace())
    if isinstance(last.comma, cst.Comma):
        added = added.with_changes(comma=cst.Comma(whitespace_after=ending))
    else:
        added = added.with_changes(whitespace_after_arg=ending)
    last = last.with_changes(comma=separator, whitespace_after_arg=cst.SimpleWhitespace(""))
    return call.with_changes(args=[*arguments[:-1], last, added])


def _line_break_between_arguments(call: cst.Call) -> cst.ParenthesizedWhitespace | None:
    """The break and the indentation before each argument, in a call that has one argument on each line."""
    gaps = [argument.comma.whitespace_after for argument in call.args[:-1] if isinstance(argument.comma, cst.Comma)]
    gaps = gaps or [call.whitespace_before_args]
    if not all(isinstance(gap, cst.ParenthesizedWhitespace) for gap in gaps):
        return None
    return cst.ensure_type(gaps[-1], cst.ParenthesizedWhitespace).with_changes(
        first_line=cst.TrailingWhitespace(), empty_lines=[]
    )


def _call_first_argument(call: cst.Call, edit: SourceEdit) -> cst.Call:
    function = call.args[0].value
    if not isinstance(function, (cst.Name, cst.Attribute, cst.Subscript, cst.Call)):
        function = _parenthesized(function)
    arguments = [arg for arg in call.args[1:] if not (arg.keyword and re.fullmatch(edit.name, arg.keyword.value))]
    if arguments:
        last = call.args[-1]
        arguments[-1] = arguments[-1].with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
    return call.with_changes(func=function, args=arguments)


def _pin_receiver(call: cst.Call, _edit: SourceEdit) -> cst.Call:
    method = cst.ensure_type(call.func, cst.Attribute)
    pinned = cst.Call(cst.Attribute(method.value, cst.Name("pin_memory")))
    return call.with_changes(func=method.with_changes(value=pinned))


def _cast_to_float(tensor: cst.BaseExpression, _edit: SourceEdit) -> cst.Call:
    return cst.Call(cst.Attribute(tensor, cst.Name("float")))


def _set_target(assignment: cst.Assign, edit: SourceEdit) -> cst.Assign:
    return assignment.with_changes(value=cst.parse_expression(edit.code))


def _parenthesized(expression: cst.BaseExpression) -> cst.BaseExpression:
    return expression if expression.lpar else expression.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


_EXPRESSION_EDITS: dict[str, Any] = {
    "set_argument": _set_argument,
    "call_first_argument": _call_first_argument,
    "pin_receiver": _pin_receiver,
    "cast_result": _cast_to_float,
    "cast_field": _cast_to_float,
    "set_target": _set_target,
}
