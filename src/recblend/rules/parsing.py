"""Parses the text of a filter or boost as a SQL condition, and refuses all that is more than a condition.

The text may come from a request. It is never run as SQL: `conditions.py` works out the tree's value by itself.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokens import Token, TokenType

from recblend.errors import LimitError, SettingError

MAX_LENGTH = 4_000
MAX_DEPTH = 16

type Scope = Literal["context", "user"]

# A bracket after anything else would be a call.
BEFORE_A_BRACKET = {"(", ",", "AND", "OR", "NOT", "IN", "BETWEEN", "FROM", *"+-*/%=<>", "==", "<>", "!=", "<=", ">="}
NEVER_ALLOWED = {"SELECT", "CASE", "WITH", ";", "[", "{"}
QUOTED = (TokenType.STRING, TokenType.IDENTIFIER)


class Reference(NamedTuple):
    """A value that differs between requests: a column of the page's item, or an attribute of the user."""

    scope: Scope
    column: str


@dataclass(frozen=True, eq=False)
class Expression:
    text: str
    tree: exp.Expr
    references: tuple[Reference, ...]
    uses_clock: bool


def mistake(text: str, problem: str) -> SettingError:
    shown = text if len(text) <= 80 else text[:77] + "..."
    return SettingError(f'In "{shown}": {problem}')


def parse(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise LimitError(f"An expression can have {MAX_LENGTH:,} characters at most, not {len(text):,}.")
    dialect = Dialect()
    try:
        tokens = dialect.tokenize(text)
        _check_tokens(text, tokens)
        (tree,) = dialect.parser().parse_into(exp.Condition, tokens, text)
    except TokenError:
        raise mistake(text, "a quote or a comment is never closed.") from None
    except ParseError as error:
        raise mistake(text, _unexpected(text, error)) from None
    except RecursionError:
        raise _too_deep() from None
    if tree is None:
        raise mistake(text, "there is no condition, such as price < 5.")
    _check_depth(tree)
    references = dict.fromkeys(_reference(text, column) for column in tree.find_all(exp.Column) if column.table)
    return Expression(text, tree, tuple(references), tree.find(exp.CurrentDate, exp.CurrentTimestamp) is not None)


def _check_tokens(text: str, tokens: list[Token]) -> None:
    """Before parsing, since a parser can take very long over nested calls."""
    words = ["" if token.token_type in QUOTED else token.text.upper() for token in tokens]
    for token, word in zip(tokens, words, strict=True):
        if word in NEVER_ALLOWED:
            allowed = "An expression holds only columns, values and operators."
            raise mistake(text, f"{token.text} at character {token.start + 1} is not allowed. {allowed}")
    for token, (before, word) in zip(tokens, pairwise(words), strict=False):
        if word == "(" and before not in BEFORE_A_BRACKET:
            instead = "For the time there are CURRENT_DATE and CURRENT_TIMESTAMP, and ILIKE ignores letter case."
            raise mistake(text, f"{token.text}( at character {token.start + 1}: functions cannot be called. {instead}")
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if depth > MAX_DEPTH:
            raise _too_deep()


def _check_depth(tree: exp.Expr) -> None:
    """A run of ANDs or of ORs is one level, and so is a bracket with the operator in it."""
    waiting = [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH + 3:  # A comparison, its column and that column's name need no bracket.
            raise _too_deep()
        for child in node.iter_expressions():
            is_same_level = isinstance(node, exp.Paren) or (isinstance(node, exp.Connector) and child.key == node.key)
            waiting.append((child, depth if is_same_level else depth + 1))


def _too_deep() -> LimitError:
    return LimitError(f"An expression can be nested {MAX_DEPTH} deep at most.")


def _unexpected(text: str, error: ParseError) -> str:
    if not error.errors:
        return "this is not a condition, such as price < 5."
    first = error.errors[0]
    token, place = first["highlight"], first["col"] - len(first["highlight"]) + 1
    line = f" of line {first['line']}" if "\n" in text else ""
    is_unfinished = first["description"].startswith(("Required keyword", "Expecting", "Expected"))
    problem = "something is missing near" if is_unfinished else "cannot make sense of"
    return f"{problem} {token} at character {place}{line}."


def _reference(text: str, column: exp.Column) -> Reference:
    match column.table.lower(), column.db:
        case ("context" | "user" as scope, ""):
            return Reference(scope, column.name)
    advice = (
        "Write context.COLUMN for the page's item, user.COLUMN for the user, or the column's name in double quotes."
    )
    raise mistake(text, f"{column.sql()} is not known. {advice}")
