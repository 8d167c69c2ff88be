"""Reading parts of a log, in time and memory that do not depend on its size. Positions are offsets in bytes."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, TypeVar

from turnout.operations.logs import airflow_lines

T = TypeVar("T")

WINDOW_BYTES = 2**16
_WINDOW_LINES = 1000
_BLOCK_BYTES = 2**20
_SEARCH_BYTES = 2**28
_MOST_HITS = 200
# How much of a long line is shown on each side of a hit.
_AROUND_HIT = 400

_PREFIX = re.compile(r"\[(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)\] \{([^{}]*)\} ([A-Z]+) - ")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class ParsedLine(NamedTuple):
    """Output that did not pass through `logging` or print() has only its text. The time is UTC."""

    offset: int
    text: str
    time: str | None = None
    place: str | None = None
    level: str | None = None


class Excerpt(NamedTuple):
    """The lines that were picked from `start` to `end`, of a log of `size` bytes."""

    lines: list[ParsedLine]
    start: int
    end: int
    size: int


def size_of(log: BinaryIO) -> int:
    return log.seek(0, os.SEEK_END)


def before(log: BinaryIO, end: int | None = None) -> Excerpt:
    """Returns the last lines before `end`, which is by default the end of the log."""
    size = size_of(log)
    end = size if end is None else min(end, size)
    log.seek(start := max(0, end - WINDOW_BYTES))
    lines = _lines(log.read(end - start), start)
    # The window most likely begins in the middle of a line, so its first line is dropped.
    lines = lines[1 if start and len(lines) > 1 else 0 :][-_WINDOW_LINES:]
    return Excerpt(lines, lines[0].offset if lines else end, end, size)


def after(log: BinaryIO, start: int) -> Excerpt:
    size = size_of(log)
    block = _block(log, start := min(start, size), size, WINDOW_BYTES)
    lines = _lines(block, start)
    end = lines[_WINDOW_LINES].offset if len(lines) > _WINDOW_LINES else start + len(block)
    return Excerpt(lines[:_WINDOW_LINES], start, end, size)


def batches(log: BinaryIO, start: int, end: int) -> Iterator[list[ParsedLine]]:
    while block := _block(log, start, end, WINDOW_BYTES):
        yield _lines(block, start)
        start += len(block)


def whole(log: BinaryIO) -> Iterator[bytes]:
    """Yields the log in blocks, up to the size that it has now, and then closes it."""
    with log:
        end = size_of(log)
        log.seek(0)
        while block := log.read(min(_BLOCK_BYTES, end - log.tell())):
            yield block


def prefetched(parts: Iterator[T]) -> Iterator[T]:
    """Reads the first part now, so that an unreadable log raises before the HTTP reply has begun."""
    return itertools.chain(list(itertools.islice(parts, 1)), parts)


def search(log: BinaryIO, text: str, start: int = 0) -> Excerpt:
    """Finds the lines that contain the text, in any case. To continue, search again from the result's `end`."""
    size, wanted, longest = size_of(log), _in_any_case(text), len(text.encode())
    hits: list[ParsedLine] = []
    at = start = min(start, size)
    while at < start + _SEARCH_BYTES and (block := _block(log, at, size, _BLOCK_BYTES)):
        lowered, done = block.lower(), 0
        while (match := wanted.search(lowered, done)) and done < len(block):
            found = match.start()
            line_start = block.rfind(b"\n", 0, found) + 1
            done = block.find(b"\n", found) + 1 or len(block)
            first = max(line_start, found - _AROUND_HIT)
            hits.append(_line(block[first : min(done, match.end() + _AROUND_HIT)], at + first))
            if len(hits) == _MOST_HITS:
                return Excerpt(hits, start, at + done, size)
        is_cut = not block.endswith(b"\n") and at + len(block) < size and done < len(block)
        # Where a very long line is cut, the text may lie across the cut.
        at += max(1, len(block) - is_cut * (longest - 1))
    return Excerpt(hits, start, at, size)


def _in_any_case(text: str) -> re.Pattern[bytes]:
    """For bytes whose ASCII letters are in lower case. Decoding each block would lose the offsets."""

    def either(letter: str) -> bytes:
        forms = {re.escape(form.encode().lower()) for form in (letter, letter.lower(), letter.upper())}
        return forms.pop() if len(forms) == 1 else b"(?:%b)" % b"|".join(sorted(forms))

    return re.compile(b"".join(map(either, text)))


def _block(log: BinaryIO, start: int, end: int, most: int) -> bytes:
    """Reads a block that ends at the end of a line, unless a single line fills it."""
    log.seek(start)
    block = log.read(max(0, min(most, end - start)))
    return block if start + len(block) >= end else block[: block.rfind(b"\n") + 1] or block


def _lines(block: bytes, offset: int) -> list[ParsedLine]:
    lines = []
    for raw in block.removesuffix(b"\n").split(b"\n") if block else ():
        lines.append(_line(raw, offset))
        offset += len(raw) + 1
    return lines


def _line(raw: bytes, offset: int) -> ParsedLine:
    text = _TERMINAL_CODES.sub("", raw.decode(errors="replace").rstrip("\r\n"))
    if prefix := _PREFIX.match(text):
        return ParsedLine(offset, text[prefix.end() :], *prefix.groups())
    return ParsedLine(offset, *airflow_lines.parts(text) or [text])
