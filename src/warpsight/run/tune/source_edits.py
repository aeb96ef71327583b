"""Finding the node of the user's source to which an edit applies."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, ParentNodeProvider, PositionProvider

from warpsight.run.injected.warpsight_injected.tuner.messages import SourceEdit, SourceSite

Node = TypeVar("Node", bound=cst.CSTNode)
_STATEMENT_HOLDERS = (cst.Module, cst.IndentedBlock)
_SCOPES = (cst.FunctionDef, cst.ClassDef)


class PlacedEdit(NamedTuple):
    """An edit, with the node that it changes and the line on which that starts."""

    edit: SourceEdit
    file: ParsedSource
    node: cst.CSTNode
    line: int


class ParsedSource:
    """One file of the user's. It is parsed only if an edit may apply to it."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content

    @cached_property
    def module(self) -> cst.Module:
        """The syntax tree. It is empty if LibCST cannot parse the file, or could not write it back as it was."""
        try:
            module = cst.parse_module(self.content)
        except (cst.ParserSyntaxError, SyntaxError, RecursionError):
            return cst.Module([])
        return module if module.bytes == self.content else cst.Module([])

    @cached_property
    def positions(self) -> Mapping[cst.CSTNode, CodeRange]:
        """Where each node lies."""
        return MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)

    @cached_property
    def parents(self) -> Mapping[cst.CSTNode, cst.CSTNode]:
        """The node that holds each node."""
        return MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(ParentNodeProvider)

    def code(self, node: cst.CSTNode) -> str:
        """A node's text."""
        return self.module.code_for_node(node)

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The nodes around this one, the innermost first."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def place(self, edit: SourceEdit) -> list[PlacedEdit]:
        """Each place in this file to which the edit could apply."""
        if not edit.site and not self._may_mention(edit):
            return []
        finders: dict[str, Callable[[SourceEdit], Iterable[cst.CSTNode]]] = {
            "set_argument": self._calls_to_set,
            "remove_call": self._calls_to_remove,
            "unwrap_block": self._context_managers,
            "call_first_argument": self._calls_of_first_argument,
            "pin_receiver": self._method_calls,
            "cast_result": self._calls,
            "cast_field": self._fields_of_results,
            "set_target": self._assignments,
            "add_line": self._statements_to_precede,
            "wrap_statement": self._statements_to_wrap,
            "add_line_before_function": self._functions,
            "decorate": self._functions,
        }
        return [PlacedEdit(edit, self, node, self.positions[node].start.line) for node in finders[edit.action](edit)]

    def _may_mention(self, edit: SourceEdit) -> bool:
        """A quick look at the text, which spares most files their parsing."""
        pattern = edit.name if edit.callee == ".*" else edit.callee
        return re.search(pattern.encode(), self.content) is not None

    def _nodes(self, kind: type[Node]) -> list[Node]:
        return [node for node in self.positions if isinstance(node, kind)]

    def _matches(self, edit: SourceEdit, expression: cst.CSTNode) -> bool:
        return re.search(f"(?:{edit.callee})$", self.code(expression)) is not None

    def _covers(self, node: cst.CSTNode, line: int) -> bool:
        return self.positions[node].start.line <= line <= self.positions[node].end.line

    def _calls(self, edit: SourceEdit) -> list[cst.Call]:
        """The calls that match the edit's callee: the one at its site if it has a site, and else all."""
        site = edit.site
        calls = [call for call in self._nodes(cst.Call) if not site or self._covers(call, site.line)]
        calls = [call for call in calls if self._matches(edit, call.func)]
        if not site:
            return calls
        if site.end:
            return [call for call in calls if self._ends_at(call, site.end)]
        return [call for call in calls if not any(outer in calls for outer in self.ancestors(call))]

    def _ends_at(self, call: cst.Call, end: tuple[int, int]) -> bool:
        position = self.positions[call].end
        line = self._lines[position.line - 1]
        return (position.line, len(line[: position.column].encode())) == end

    @cached_property
    def _lines(self) -> list[str]:
        return re.split("\r\n|\r|\n", self.module.code)

    def _calls_to_set(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        for call in self._calls(edit):
            index = argument_index(call, edit)
            if index is not None:
                if re.fullmatch(edit.old_value or ".*", self.code(call.args[index].value), re.DOTALL):
                    yield call
            # Without a site, nothing tells whether the argument already comes through `**`.
            elif edit.old_value is None and (edit.site or not any(argument.star for argument in call.args)):
                yield call

    def _calls_to_remove(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        """The statement, or the `if` around it where that holds nothing else and its test has no effect."""
        for call in self._calls(edit):
            statement = self.parents[call]
            if not isinstance(statement, cst.Expr):
                continue
            line = self.parents[statement]
            assert isinstance(line, (cst.SimpleStatementLine, cst.SimpleStatementSuite))
            if len(line.body) > 1:
                yield statement
            elif self._is_all_of_plain_if(line):
                yield next(outer for outer in self.ancestors(line) if isinstance(outer, cst.If))
            else:
                yield line if isinstance(line, cst.SimpleStatementLine) else statement

    def _is_all_of_plain_if(self, line: cst.CSTNode) -> bool:
        block = line if isinstance(line, cst.SimpleStatementSuite) else self.parents[line]
        condition = self.parents.get(block)
        if not isinstance(condition, cst.If) or condition.orelse or isinstance(self.parents[condition], cst.If):
            return False
        assert isinstance(block, cst.BaseSuite)
        has_effect = re.search(r"(?<!is_available)\(|:=", self.code(condition.test))
        return len(block.body) == 1 and not has_effect

    def _context_managers(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        for call in self._calls(edit):
            item = self.parents[call]
            statement = self.parents[item]
            is_item = isinstance(item, cst.WithItem) and not item.asname
            if is_item and isinstance(statement, cst.With) and isinstance(statement.body, cst.IndentedBlock):
                yield statement

    def _calls_of_first_argument(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        yield from (call for call in self._calls(edit) if call.args and not (call.args[0].star or call.args[0].keyword))

    def _method_calls(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        yield from (call for call in self._calls(edit) if isinstance(call.func, cst.Attribute))

    def _fields_of_results(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        for call in self._calls(edit):
            field = self.parents[call]
            if isinstance(field, cst.Attribute) and re.fullmatch(edit.name, field.attr.value):
                yield field

    def _assignments(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        for assignment in self._nodes(cst.Assign):
            if len(assignment.targets) == 1 and self._matches(edit, assignment.targets[0].target):
                yield assignment

    def _statements_around(self, site: SourceSite | None) -> list[cst.CSTNode]:
        """The statements of the innermost function that hold the site's line, the outermost first."""
        assert site is not None
        statements: list[cst.CSTNode] = [
            statement
            for statement in self.positions
            if isinstance(statement, cst.BaseStatement)
            and self._covers(statement, site.line)
            and isinstance(self.parents[statement], _STATEMENT_HOLDERS)
        ]
        statements.sort(key=lambda statement: len(list(self.ancestors(statement))))
        scopes = [index for index, statement in enumerate(statements) if isinstance(statement, _SCOPES)]
        return statements[scopes[-1] + 1 :] if scopes else statements

    def _statements_to_precede(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        """The outermost loop around the site in which the edit's variable is not made, or else the site's statement."""
        statements = self._statements_around(edit.site)
        loops = [statement for statement in statements if isinstance(statement, (cst.For, cst.While))]
        outside = [loop for loop in loops if not self._assigns(loop, edit.name)]
        yield from outside[:1] or statements[-1:]

    def _assigns(self, statement: cst.CSTNode, expression: str) -> bool:
        """Whether a statement sets `expression`, or something that it is reached through."""
        for node in self.positions:
            if isinstance(node, (cst.AssignTarget, cst.AnnAssign, cst.For)):
                target = node.target
            elif isinstance(node, cst.AsName):
                target = node.name
            else:
                continue
            if statement in self.ancestors(target):
                names = re.findall(r"[\w.]+", re.sub(r"(?<=\w)\[.*?\]", "", self.code(target)))
                if any(re.match(rf"{re.escape(name)}($|[.\[])", expression) for name in names):
                    return True
        return False

    def _statements_to_wrap(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        calls = self._calls(edit)
        if any(isinstance(outer, cst.Lambda) for call in calls for outer in self.ancestors(call)):
            return
        for statement in self._statements_around(edit.site)[-1:]:
            if calls and isinstance(statement, cst.SimpleStatementLine):
                yield statement

    def _functions(self, edit: SourceEdit) -> Iterator[cst.CSTNode]:
        assert edit.site is not None
        for function in self._nodes(cst.FunctionDef):
            first = function.decorators[0] if function.decorators else function
            if self.positions[first].start.line == edit.site.line:
                yield function


def argument_index(call: cst.Call, edit: SourceEdit) -> int | None:
    """Which of a call's arguments is the one that the edit sets, if it is written there."""
    for index, argument in enumerate(call.args):
        if argument.keyword and argument.keyword.value == edit.name:
            return index
    if edit.position is None or edit.position >= len(call.args):
        return None
    is_positional = not any(argument.keyword or argument.star for argument in call.args[: edit.position + 1])
    return edit.position if is_positional else None


def replaced_expression(placed: PlacedEdit) -> str | None:
    """The value that an edit replaces, unless there is none or it is a constant."""
    node, value = placed.node, None
    if placed.edit.action == "set_argument" and isinstance(node, cst.Call):
        index = argument_index(node, placed.edit)
        value = None if index is None else node.args[index].value
    elif isinstance(node, cst.Assign):
        value = node.value
    if value is None or isinstance(value, (cst.BaseNumber, cst.SimpleString)):
        return None
    code = placed.file.code(value)
    return None if code in ("True", "False", "None") else code
