"""Integer expressions as C writes them. They are parsed into closures; no text is ever run."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping

from warpsight.errors import UsageError

Names = Mapping[str, int]
Expression = Callable[[Names], int]

_LONGEST = 2000
_DEEPEST = 60
_LARGEST = 1 << 64
_TOKEN = re.compile(r"\s*(\d\w*|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)?|<<|>>|<=|>=|==|!=|&&|\|\||//|\*\*|\.\.|\S)", re.ASCII)
_NUMBER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})[uUlL]{0,3}")
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


def _divide(left: int, right: int) -> int:
    """C rounds towards zero."""
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


def _bounded(value: int) -> int:
    if abs(value) >= _LARGEST:
        raise OverflowError
    return value


# Loosest first, as in C: `a & b == c` is `a & (b == c)`.
_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": operator.or_, "or": operator.or_},
    {"&&": operator.and_, "and": operator.and_},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda left, right: _bounded(left << min(right, 64)), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {
        "*": lambda left, right: _bounded(left * right),
        "/": _divide,
        "//": operator.floordiv,
        "%": lambda left, right: left - right * _divide(left, right),
    },
)
_BINARY = {symbol: (level, apply) for level, symbols in enumerate(_LEVELS) for symbol, apply in symbols.items()}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": operator.pos, "~": operator.inv, "!": operator.not_}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {"min": min, "max": max}


class Parser:
    """A cursor over one line of text. `names` collects the variables that its expressions use."""

    def __init__(self, text: str) -> None:
        if len(text) > _LONGEST:
            raise UsageError(f"An expression may have {_LONGEST} characters; this one has {len(text)}.")
        self.text = text
        self.names: set[str] = set()
        self._tokens: list[str] = _TOKEN.findall(text)[::-1]
        self._depth = 0

    def peek(self, ahead: int = 0) -> str:
        """A coming token; empty at the end."""
        return self._tokens[-1 - ahead] if ahead < len(self._tokens) else ""

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        if found and token:
            self._tokens.pop()
        return found

    def expect(self, token: str) -> None:
        """Pass `token`; the empty one is the end of the text."""
        if not self.accept(token):
            raise self.error(repr(token) if token else "nothing more")

    def name(self) -> str:
        if not _NAME.fullmatch(self.peek()):
            raise self.error("a name")
        return self._tokens.pop()

    def error(self, wanted: str) -> UsageError:
        found = f"found {self.peek()!r}" if self.peek() else "it ends"
        return UsageError(f"Cannot read {self.text!r}: expected {wanted}, but {found}.")

    def expression(self) -> Expression:
        self._descend()
        result = condition = self._binary(0)
        if self.accept("?"):
            yes = self.expression()
            self.expect(":")
            result = _choice(condition, yes, self.expression())
        self._depth -= 1
        return result

    def expressions(self, closing: str) -> list[Expression]:
        """A comma-separated list, up to and including `closing`."""
        found = [self.expression()]
        while self.accept(","):
            found.append(self.expression())
        self.expect(closing)
        return found

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise UsageError(f"Cannot read {self.text[:40]!r}…: it is nested too deeply.")

    def _binary(self, loosest: int) -> Expression:
        left, depth = self._operand(), self._depth
        while self.peek() in _BINARY and _BINARY[self.peek()][0] >= loosest:
            self._descend()
            level, apply = _BINARY[self._tokens.pop()]
            right = self._binary(level + 1)
            left = _applied(apply, left, right) if level > 1 else _logical(level == 0, left, right)
        self._depth = depth
        return left

    def _operand(self) -> Expression:
        token = self.peek()
        if token in _UNARY:
            self._descend()
            apply, inner = _UNARY[self._tokens.pop()], self._operand()
            self._depth -= 1
            return lambda names: int(apply(inner(names)))
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if number := _NUMBER.fullmatch(token):
            self._tokens.pop()
            value = int(number[1], 8 if number[1].isdecimal() and number[1].startswith("0") else 0)
            return lambda names: value
        if not _NAME.fullmatch(token):
            raise self.error("an integer or a name")
        self._tokens.pop()
        if not self.accept("("):
            self.names.add(token)
            return operator.itemgetter(token)
        if token not in _FUNCTIONS or len(arguments := self.expressions(")")) != 2:
            raise UsageError(f"Cannot read {self.text!r}: the only functions are min(a, b) and max(a, b).")
        return _applied(_FUNCTIONS[token], *arguments)


def _applied(apply: Callable[[int, int], int], left: Expression, right: Expression) -> Expression:
    return lambda names: int(apply(left(names), right(names)))


def _logical(either: bool, left: Expression, right: Expression) -> Expression:
    if either:
        return lambda names: int(bool(left(names) or right(names)))
    return lambda names: int(bool(left(names) and right(names)))


def _choice(condition: Expression, yes: Expression, no: Expression) -> Expression:
    return lambda names: yes(names) if condition(names) else no(names)


def evaluate(expression: Expression, names: Names, text: str) -> int:
    """The value, or a UsageError that quotes `text`."""
    try:
        return expression(names)
    except KeyError as error:
        name = error.args[0]
        raise UsageError(
            f"{text!r} uses {name}, which has no value. Define it (-D {name}=4) or loop over it "
            f"('… for {name} in range(4)'). The thread is tid, tid.x, tid.y, tid.z, lane and warp."
        ) from None
    except ZeroDivisionError:
        raise UsageError(f"{text!r} divides by zero.") from None
    except (OverflowError, ValueError):
        raise UsageError(f"{text!r} overflows 64 bits or shifts by a negative amount.") from None


def constant(text: str, names: Names) -> int:
    """The value of an expression that does not depend on the thread."""
    parser = Parser(text)
    expression = parser.expression()
    parser.expect("")
    if unknown := sorted(parser.names - set(names)):
        raise UsageError(f"{text!r} uses {unknown[0]}, which has no value. Define it, as in -D {unknown[0]}=32.")
    return evaluate(expression, names, text)
