"""Parsing SQL just far enough to turn a write into a query for the rows that it would change."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from turnout.core.errors import UserError

# Each token is a word, a literal, a parameter or a symbol, with the space before it.
Tokens = list[str]

_TOKEN = re.compile(
    r"""(?P<gap>(?:\s|--[^\n]*|/\*.*?\*/)*+)(?P<token>
        [Ee]'(?:[^'\\]|\\.|'')*+' | '(?:[^']|'')*+' | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ | "(?:[^"]|"")*+"
        | :: | :?\w+ | . | \Z
    )""",
    re.VERBOSE | re.DOTALL,
)
_READS = ("select", "values")
_MAINTENANCE = ("analyze", "analyse", "vacuum")


class Read(NamedTuple):
    tokens: Tokens


class Maintenance(NamedTuple):
    """ANALYZE or VACUUM, which changes no row. DAGs that clean the database often end with one."""

    verb: str


class Write(NamedTuple):
    verb: Literal["insert", "update", "delete"]
    table: str
    # Each of the following is empty if the statement has no such part.
    prefix: Tokens
    alias: Tokens
    other_tables: Tokens
    condition: Tokens
    columns: list[str]
    # One expression for each column: a row for each of an insert's VALUES, or the one of an update's SET.
    rows: list[list[Tokens]]
    # The query of an INSERT that has no VALUES.
    source: Tokens


def statements(sql: str) -> list[Read | Write | Maintenance]:
    # A comment is dropped, and leaves a space.
    tokens = [" " * bool(each["gap"]) + each["token"] for each in _TOKEN.finditer(sql) if each["token"]]
    if not (parts := [part for part in _split(_without_schema(tokens), ";") if part]):
        raise UserError("The statement is empty.")
    return [_statement(part) for part in parts]


def name_of(token: str) -> str:
    """Returns the identifier as SQL reads it: case matters only inside quotes."""
    token = token.lstrip()
    return token[1:-1] if token.startswith('"') else token.lower()


def render(tokens: Tokens, parameters: Mapping[str, object], literal: Callable[[object], str]) -> str:
    def in_text(name: re.Match[str]) -> str:
        """Substitutes a number inside quotes, as in `interval ':days days'`, which works with Airflow's driver."""
        if name[1] in parameters and not isinstance(parameters[name[1]], int | float):
            raise UserError(f"The parameter {name[0]} is inside quotes. Take them away.")
        return str(parameters.get(name[1], name[0]))

    def rendered(token: str) -> str:
        bare = token.lstrip()
        if bare.startswith(":") and bare[1:] in parameters:
            return " " + literal(parameters[bare[1:]])
        return re.sub(r"(?<![:\w]):(\w+)", in_text, token) if bare.startswith("'") else token

    return "".join(map(rendered, tokens))


def constant(expression: Tokens, parameters: Mapping[str, object]) -> tuple[object] | None:
    """Evaluates a parameter or a string literal here, since it may be a password that the database must not log."""
    token = expression[0].lstrip() if len(expression) == 1 else ""
    if token.startswith(":") and token[1:] in parameters:
        return (parameters[token[1:]],)
    return (token[1:-1].replace("''", "'"),) if len(token) > 1 and token.startswith("'") else None


def _without_schema(tokens: Tokens) -> Tokens:
    """Drops `public.`, since `public.dag_run` would be the table of a real Airflow that shares the database."""
    kept: Tokens = []
    for token in tokens:
        if [name_of(each) for each in kept[-2:]] == ["public", "."]:
            kept[-2:] = [" " + token]
        else:
            kept.append(token)
    return kept


def _outside_brackets(tokens: Tokens) -> Iterator[tuple[int, str]]:
    depth = 0
    for position, token in enumerate(tokens):
        word = token.lstrip().lower()
        depth -= word in (")", "]")
        if depth < 0:
            raise UserError("The statement closes a bracket that it has not opened.")
        if depth == 0:
            yield position, word
        depth += word in ("(", "[")


def _split(tokens: Tokens, separator: str) -> list[Tokens]:
    cuts = [-1, *(position for position, word in _outside_brackets(tokens) if word == separator), len(tokens)]
    return [tokens[start + 1 : end] for start, end in itertools.pairwise(cuts)]


def _cut(tokens: Tokens, *words: str) -> tuple[Tokens, Tokens]:
    """Splits the tokens just before the first of these words that is outside brackets."""
    at = next((position for position, word in _outside_brackets(tokens) if word in words), len(tokens))
    return tokens[:at], tokens[at:]


def _statement(tokens: Tokens) -> Read | Write | Maintenance:
    prefix, rest = _cut(tokens, *_READS, "insert", "update", "delete") if name_of(tokens[0]) == "with" else ([], tokens)
    verb = name_of(rest[0]) if rest else "select"
    if verb in (*_READS, "("):
        return Read(tokens)
    if verb in _MAINTENANCE:
        return Maintenance(verb.upper())
    if verb not in _WRITES:
        raise UserError(
            f"A session cannot run {verb.upper()}. It runs SELECT, and the INSERT, UPDATE and DELETE that "
            "docs/sessions.md lists. Turnout looks after its own tables: see `turnout db --help`."
        )
    if _cut(rest, "returning", "conflict")[1]:
        raise UserError("A session's writes have no RETURNING or ON CONFLICT. Query first, or use session.merge().")
    try:
        return _WRITES[verb](prefix, rest[1:])
    except (IndexError, ValueError):
        raise UserError(f"This {verb.upper()} cannot be read. Write it in its plainest form.") from None


def _delete(prefix: Tokens, tokens: Tokens) -> Write:
    head, condition = _cut(_after("from", tokens), "where")
    target, others = _cut(head, "using")
    return Write("delete", name_of(target[0]), prefix, target[1:][-1:], others[1:], condition, [], [], [])


def _update(prefix: Tokens, tokens: Tokens) -> Write:
    target, rest = _cut(tokens, "set")
    head, condition = _cut(_after("set", rest), "where")
    assignments, others = _cut(head, "from")
    pairs = [(name_of(each[0]), _after("=", each[1:])) for each in _split(assignments, ",")]
    columns, row = [column for column, _ in pairs], [expression for _, expression in pairs]
    return Write("update", name_of(target[0]), prefix, target[1:][-1:], others[1:], condition, columns, [row], [])


def _insert(prefix: Tokens, tokens: Tokens) -> Write:
    (table, *named), source = _cut(_after("into", tokens), *_READS, "with", "default")
    columns = [name_of(column) for (column,) in _bracketed(named)]
    has_values = name_of(source[0]) == "values"
    rows = list(map(_bracketed, _split(source[1:], ","))) if has_values else []
    return Write("insert", name_of(table), prefix, [], [], [], columns, rows, [] if has_values else source)


def _after(word: str, tokens: Tokens) -> Tokens:
    if name_of(tokens[0]) != word:
        raise ValueError(word)
    return tokens[1:]


def _bracketed(tokens: Tokens) -> list[Tokens]:
    if name_of(tokens[-1]) != ")":
        raise ValueError(")")
    return _split(_after("(", tokens)[:-1], ",")


_WRITES = {"delete": _delete, "update": _update, "insert": _insert}
