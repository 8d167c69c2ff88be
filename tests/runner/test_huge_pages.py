"""A large DAG process moves its heap to huge pages, which its tasks do not notice."""

from turnout.runner.forking.huge_pages import well_filled

HUGE = 2**21


def mapping(first, pages, filled, rest="rw-p 00000000 00:00 0 "):
    start, size = int(first * HUGE), int(pages * HUGE)
    return f"{start:x}-{start + size:x} {rest}\nSize: {size // 1024} kB\nAnonymous: {int(size * filled) // 1024} kB\n"


def test_only_whole_pages_of_private_memory_that_is_in_use_are_gathered():
    smaps = [
        mapping(10, 2, filled=1, rest="rw-p 00000000 00:00 0      [heap]"),
        mapping(20.5, 3, filled=0.9),
        mapping(30, 4, filled=0.1),
        mapping(40, 4, filled=1, rest="rw-p 00000000 fe:00 1234   /usr/lib/libpython.so"),
        mapping(50, 4, filled=1, rest="rw-s 00000000 00:00 0 "),
        mapping(60, 4, filled=1, rest="rw-p 00000000 00:00 0      [stack]"),
        mapping(70.25, 1.5, filled=1),
    ]
    assert [address / HUGE for address in well_filled("".join(smaps), HUGE)] == [10, 11, 21, 22]


def test_each_task_of_a_large_dag_process_has_its_own_copy_of_the_data(turnout):
    result = turnout.run("""
        TABLE = bytearray(b"x") * 2**26

        @task
        def scribble(n):
            untouched = TABLE.count(b"x")
            TABLE[n :: 2**20] = b"y" * 64
            return untouched

        with DAG("d"):
            task(lambda counts: sorted(set(counts)), task_id="seen")(scribble.expand(n=list(range(30))))
    """)
    assert result.values["seen"] == [2**26]
