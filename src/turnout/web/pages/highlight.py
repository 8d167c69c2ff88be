"""Syntax highlighting of Python source."""

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, String, is_token_subtype

_KINDS = {
    Keyword: "keyword",
    Operator.Word: "keyword",
    Name.Decorator: "number",
    String: "string",
    Number: "number",
    Comment: "comment",
}
# A longer file is most likely generated, and colours would make its page slow and heavy.
_LONGEST = 100_000


def lines_of(source: str) -> list[list[tuple[str, str]]]:
    """Returns each line as pairs of a token's kind, which may be empty, and its text."""
    if len(source) > _LONGEST:
        return [[("", line)] for line in source.removesuffix("\n").split("\n")]
    lines: list[list[tuple[str, str]]] = [[]]
    for token, text in PythonLexer(stripnl=False).get_tokens(source):
        kind = next((name for family, name in _KINDS.items() if is_token_subtype(token, family)), "")
        first, *others = text.split("\n")
        lines[-1].append((kind, first))
        lines += [[(kind, other)] for other in others]
    return lines[:-1]
