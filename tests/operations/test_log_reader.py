"""Reading parts of a log."""

import io
import tracemalloc

from turnout.operations.logs import log_reader

LINES = [f"line {number} {'é' * (number % 90)}" for number in range(30_000)]
LOG = io.BytesIO("".join(f"{line}\n" for line in LINES).encode())


def texts(excerpt):
    return [line.text for line in excerpt.lines]


def test_paging_either_way_meets_every_line_once():
    forwards, backwards = [log_reader.after(LOG, 0)], [log_reader.before(LOG)]
    while forwards[-1].end < forwards[-1].size:
        forwards.append(log_reader.after(LOG, forwards[-1].end))
    while backwards[0].start:
        backwards.insert(0, log_reader.before(LOG, backwards[0].start))
    for excerpts in (forwards, backwards):
        assert [text for excerpt in excerpts for text in texts(excerpt)] == LINES


def test_a_search_goes_on_where_it_stopped():
    found = [log_reader.search(LOG, "LINE 29")]
    while found[-1].end < found[-1].size:
        found.append(log_reader.search(LOG, "LINE 29", found[-1].end))
    assert len(found) > 1
    assert [text for excerpt in found for text in texts(excerpt)] == [line for line in LINES if "line 29" in line]


def test_a_line_is_taken_apart_and_loses_its_colours():
    log = io.BytesIO(b"[2026-02-14 14:02:00] {dag.py:3} ERROR - \x1b[31mred\x1b[0m \xff\r\nraw")
    assert [line[1:] for line in log_reader.before(log).lines] == [
        ("red \ufffd", "2026-02-14 14:02:00", "dag.py:3", "ERROR"),
        ("raw", None, None, None),
    ]


def test_a_gigabyte_without_a_line_break_takes_little_memory(tmp_path):
    with open(tmp_path / "log", "w+b") as log:
        # Across the end of the first block that a search reads.
        log.seek(2**20 - 3)
        log.write(b"needle")
        log.seek(2**30)
        log.write(b"the end")
        tracemalloc.start()
        tail, found = log_reader.before(log), log_reader.search(log, "needle")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (texts(tail)[-1][-7:], len(found.lines), found.end < found.size) == ("the end", 1, True)
    assert peak < 2**24


def test_a_search_ignores_case_beyond_ascii():
    log = io.BytesIO("Überweisung\nÜBERWEISUNG (1)\nuberweisung\nдыши\n".encode())
    assert texts(log_reader.search(log, "überweisung")) == ["Überweisung", "ÜBERWEISUNG (1)"]
    assert texts(log_reader.search(log, "ДЫШИ")) == ["дыши"]
    assert texts(log_reader.search(log, "g (1")) == ["ÜBERWEISUNG (1)"]
