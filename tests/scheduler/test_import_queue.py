"""Which imports run together. The clock and the loop are the test's, so nothing waits."""

from types import SimpleNamespace

import pytest

from turnout.processes import import_queue
from turnout.processes.import_queue import ImportQueue


class Imports:
    def __init__(self):
        self.now, self.running, self._jobs, self._calls = 0, set(), {}, []
        loop = SimpleNamespace(call_later=lambda _, call: self._calls.append(call))
        self.queue = ImportQueue(loop, at_once=1, most_computing=1)

    def add(self, name):
        running = self.running

        class Job:
            is_computing = False

            def begin(self):
                running.add(name)

            def abort(self):
                running.remove(name)

        self._jobs[name] = Job()
        self.queue.add(self._jobs[name], name)

    def wait(self, seconds):
        self.now += seconds
        calls, self._calls = self._calls, []
        for call in calls:
            call()

    def time_out(self, *names):
        assert all(self.queue.retry(self._jobs[name]) for name in names)
        self.wait(0)

    def finish(self, name):
        self.running.remove(name)
        self.queue.remove(self._jobs[name])
        self.wait(0)


@pytest.fixture
def crowded(monkeypatch):
    """The imports of `a` and `b` have timed out together, and that of `a` is being tried again."""
    imports = Imports()
    monkeypatch.setattr(import_queue, "time", SimpleNamespace(monotonic=lambda: imports.now))
    imports.add("a")
    imports.add("b")
    imports.wait(2)
    imports.wait(2)
    assert imports.running == {"a", "b"}
    imports.time_out("a", "b")
    assert imports.running == {"a"}
    return imports


@pytest.mark.parametrize(("seconds", "running"), [(2, {"b"}), (0.1, {"a", "b"})])
def test_a_file_whose_retry_was_slow_is_not_imported_beside_the_next_retry(crowded, seconds, running):
    crowded.wait(seconds)
    crowded.finish("a")
    crowded.add("a")
    assert crowded.running == running


def test_it_waits_for_no_slow_import_once_the_retries_have_ended(crowded):
    for name in "ab":
        crowded.wait(2)
        crowded.finish(name)
    crowded.add("hangs")
    crowded.wait(2)
    crowded.add("a")
    assert crowded.running == {"hangs", "a"}
