"""What every executor must do. The engine runs in the test's process, and the tasks in real ones."""

import json
import os
import random
import time
from contextlib import ExitStack

import pytest
from harness import is_alive, wait_until

from turnout import dag_folder
from turnout.control import create_run
from turnout.control.run_request import RunRequest
from turnout.core import events, reasons
from turnout.core.states import TaskKey
from turnout.operations.dags import loader
from turnout.operations.workspace import Workspace
from turnout.scheduler.context import SchedulerContext
from turnout.scheduler.engine import Engine
from turnout.scheduler.observer import Observer
from turnout.store import runs, versions, xcoms
from turnout.store.db.database import DatabaseUnavailable
from turnout.store.write_batch import WriteBatch
from turnout.task_api.xcom_cache import XComCache

pytestmark = pytest.mark.deployment


class Owner:
    """A scheduler with one run, which takes a turn only when the test asks."""

    def __init__(self, site):
        self.site, self.troubles = site, []
        self._stack = ExitStack()
        self.open()

    def open(self):
        self.workspace = workspace = self._stack.enter_context(Workspace())
        self.db = workspace.db
        self.context = SchedulerContext(
            self.db, workspace.dag_processes, workspace.api, Observer(), self.troubles.append
        )
        self.engine = Engine(self.context)
        self._stack.enter_context(self.context.serving({"scheduler": lambda: None, self.context.owner: lambda: None}))

    def close(self):
        self._stack.close()

    def begin(self, source):
        file = dag_folder.read(self.site.add_dag(source))
        graph = loader.finish_loading(self.workspace, loader.begin_loading(self.workspace, file), "d")
        with self.db.transaction():
            self.version = versions.save(self.db, graph, file)
            self.record = create_run.create(self.db, self.version, RunRequest(run_id="r"), self.context.owner)
        self.run = self.engine.take(self.record, self.version)

    def restart(self):
        self.close()
        self.open()
        self.record = runs.by_id(self.db, self.record.id)
        runs.update(self.db, self.record, owner=self.context.owner)
        self.run = self.engine.take(self.record, self.version)

    def until(self, condition):
        def turn():
            self.context.loop.wake_in(0.02)
            self.context.loop.wait()
            self.engine.commit_and_dispatch()
            return condition()

        return wait_until(turn, pause=0)

    def finish(self):
        """The stored task instances, by id."""
        self.until(lambda: not self.engine.runs)
        return {each.task_id: each for each in runs.instances(self.db, self.record.id)}


@pytest.fixture(params=["local", pytest.param("remote", marks=pytest.mark.slow)])
def owner(request, monkeypatch):
    site = request.getfixturevalue("turnout" if request.param == "local" else "local")
    site.set("core", "killed_task_cleanup_time", 0.5)
    if request.param == "remote":
        site.use_celery(request.getfixturevalue("broker"))
        site.worker()
    for name, value in site.env.items():
        monkeypatch.setitem(os.environ, name, value)
    owner = Owner(site)
    yield owner
    owner.close()


def test_each_way_of_ending_gives_its_state_and_reason(owner):
    owner.begin("""
        from airflow.exceptions import AirflowSkipException

        def fail(error):
            raise error

        def ignore_timeout():
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            gate("never")

        with DAG("d"):
            given = task(lambda: 20, task_id="returns")()
            task(lambda number: number + 1, task_id="takes")(given)
            task(lambda: fail(ValueError("no")), task_id="raises")()
            task(lambda: fail(AirflowSkipException()), task_id="skips")()
            task(lambda: os.kill(os.getpid(), signal.SIGKILL), task_id="dies")()
            task(ignore_timeout, task_id="overruns", execution_timeout=timedelta(seconds=2))()
    """)
    tasks = owner.finish()

    assert {name: (each.state, type(each.reason)) for name, each in tasks.items()} == {
        "returns": ("success", reasons.Completed),
        "takes": ("success", reasons.Completed),
        "raises": ("failed", reasons.Raised),
        "skips": ("skipped", reasons.SkippedItself),
        "dies": ("failed", reasons.Died),
        "overruns": ("failed", reasons.Overran),
    }
    assert xcoms.return_values(owner.db, owner.record.id, "takes") == {TaskKey("takes"): "21"}


def test_a_stopped_try_is_gone_with_its_children_before_the_next_begins(owner):
    owner.begin("""
        import subprocess

        @task
        def stubborn(ti):
            if ti.try_number == 1:
                signal.signal(signal.SIGTERM, lambda *_: note("ignored"))
                (SHARED / "child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
                gate("first")
            states = ["ps", "-o", "stat=", "-p", (SHARED / "first.pid").read_text()]
            note("second" + subprocess.run(states, capture_output=True, text=True).stdout.strip())

        with DAG("d"):
            stubborn()
    """)
    owner.until(lambda: "first" in owner.site.notes)
    owner.run.apply_request(events.Clear((TaskKey("stubborn"),)))

    assert owner.finish()["stubborn"].state == "success"
    assert owner.site.notes == ["first", "ignored", "second"]
    wait_until(lambda: not is_alive(int((owner.site.shared / "child").read_text())))


def test_the_next_owner_adopts_tries_that_are_running_or_have_ended(owner):
    owner.begin("""
        with DAG("d"):
            ends = task(lambda: gate("ends") or 1, task_id="ends")()
            goes_on = task(lambda: gate("goes on") or 2, task_id="goes_on")()
            task(lambda a, b: note(a + b), task_id="sum")(ends, goes_on)
    """)
    owner.until(lambda: len(owner.site.notes) == 2)
    ends = owner.site.reached("ends")
    owner.site.open("ends")
    wait_until(lambda: not is_alive(ends))

    owner.restart()
    owner.until(lambda: owner.run.instance(TaskKey("ends")).state == "success")
    owner.site.open("goes on")

    assert {(each.state, each.try_number) for each in owner.finish().values()} == {("success", 1)}
    assert sorted(owner.site.notes) == ["3", "ends", "goes on"]


def test_a_launch_that_is_never_committed_starts_nothing(owner):
    def fail():
        raise DatabaseUnavailable("The disk is full.")

    owner.begin("with DAG('d'):\n    noting('once')")
    owner.context.batch.include(fail)
    owner.until(lambda: owner.run.tries)
    assert owner.engine.trouble == "The disk is full."

    owner.restart()

    assert owner.finish()["once"].try_number == 1
    assert owner.site.notes == ["once"]


@pytest.mark.parametrize("has_owner", [True, False])
def test_a_callback_sees_what_its_task_returned_however_slow_the_owner_is(owner, has_owner):
    owner.begin("""
        def pull(context):
            note(f"pulled {context['ti'].xcom_pull('t')}")

        with DAG("d"):
            task(lambda: gate("t") or 7, task_id="t", on_success_callback=pull)()
    """)
    owner.until(lambda: owner.site.notes)
    if not has_owner:
        owner.close()
    owner.site.open()

    # A local task waits for its living owner. No other needs one.
    wait = owner.until if has_owner and not owner.db.is_shared else wait_until
    assert wait(lambda: owner.site.notes[1:]) == ["pulled 7"]


def test_a_trigger_and_a_value_of_classes_in_the_dag_file_are_found_wherever_the_file_is(owner):
    owner.begin("""
        from dataclasses import dataclass
        from airflow.sdk import BaseOperator
        from airflow.triggers.base import BaseTrigger, TriggerEvent

        @dataclass
        class Job:
            number: int

        class Done(BaseTrigger):
            def serialize(self):
                return "Done", {}

            async def run(self):
                yield TriggerEvent(Job(7))

        class Submit(BaseOperator):
            def execute(self, context):
                self.defer(trigger=Done(), method_name="done")

            def done(self, context, event):
                note(event == Job(7))

        with DAG("d"):
            Submit(task_id="t")
    """)
    assert (owner.finish()["t"].state, owner.site.notes) == ("success", ["True"])


def test_a_very_large_xcom_never_passes_through_the_owner(owner, monkeypatch):
    sizes, pull, write = [], xcoms.pull, WriteBatch.write_outputs

    def pulling(*arguments):
        sizes.extend(len(each.value) for each in pull(*arguments))
        return pull(*arguments)

    def writing(batch, run, task, pushed, *more):
        sizes.extend(map(len, pushed.values()))
        return write(batch, run, task, pushed, *more)

    monkeypatch.setattr(xcoms, "pull", pulling)
    monkeypatch.setattr(WriteBatch, "write_outputs", writing)
    owner.close()
    owner.open()
    owner.begin("""
        @task
        def make(ti):
            ti.xcom_push("key", "k" * 5_000_000)
            return "r" * 6_000_000

        with DAG("d"):
            task(lambda text, ti: len(text) + len(ti.xcom_pull("make", key="key")), task_id="read")(make())
    """)
    owner.finish()

    assert xcoms.return_values(owner.db, owner.record.id, "read") == {TaskKey("read"): "11000000"}
    assert max(sizes) < 100


def test_a_very_large_xcom_that_tasks_are_mapped_over_never_passes_through_the_owner(owner, monkeypatch):
    sizes = []

    def noting_size(read):
        def call(*arguments, **options):
            sizes.append(len((text := read(*arguments, **options)) or ""))
            return text

        return call

    monkeypatch.setattr(xcoms, "return_value", noting_size(xcoms.return_value))
    monkeypatch.setattr(XComCache, "item", noting_size(XComCache.item))
    owner.begin("""
        with DAG("d"):
            texts = task(lambda: ["small", "x" * 5_000_000, "é" * 3], task_id="make")()
            same = task(lambda text: text, task_id="same").expand(text=texts)
            task(lambda text: [text[0], len(text)], task_id="read").expand(text=same)
    """)
    owner.finish()

    read = xcoms.return_values(owner.db, owner.record.id, "read").values()
    assert [json.loads(each) for each in read] == [["s", 5], ["x", 5_000_000], ["é", 3]]
    # With workers, the owner is asked for none.
    assert max(sizes, default=0) < 100


def test_a_row_that_the_database_rejects_fails_only_its_task(owner):
    rule = "ALTER TABLE turnout_xcoms ADD CHECK (value <> '13')"
    if not owner.db.is_shared:
        rule = "CREATE TRIGGER t INSERT ON turnout_xcoms WHEN new.value = '13' BEGIN SELECT RAISE(ABORT, 'no'); END"
    owner.db.driver.execute(rule)
    owner.begin("""
        with DAG("d"):
            task(lambda: 13, task_id="returns")() >> noting("below")
            task(lambda ti: ti.xcom_push("key", 13), task_id="pushes")()
            task(lambda: 12, task_id="fine")()
    """)
    tasks = owner.finish()

    states = {name: each.state for name, each in tasks.items()}
    assert states == {"returns": "failed", "pushes": "failed", "below": "upstream_failed", "fine": "success"}
    assert ["rejects a value" in tasks[name].reason.message for name in ("returns", "pushes")] == [True, True]
    assert xcoms.return_values(owner.db, owner.record.id) == {TaskKey("fine"): "12"}


@pytest.mark.parametrize("owner", ["remote"], indirect=True)
def test_a_key_that_postgresql_cannot_index_fails_its_task(owner):
    # The id and the key are each within their limits. They are random, since PostgreSQL compresses them first.
    rng = random.Random(0)
    task_id, key = ("".join(chr(rng.randrange(0x20000, 0x2A000)) for _ in range(size)) for size in (250, 512))
    owner.begin(f"""
        with DAG("d"):
            task(lambda: {{"{key}": 1}}, task_id="{task_id}", multiple_outputs=True)()
    """)
    assert "index row" in owner.finish()[task_id].reason.message


def test_a_group_is_tried_again_and_timed_across_a_restart(owner):
    owner.begin("""
        def called(context):
            note(f"{context['ti'].task_id} {context['ti'].state}")

        with DAG("d", default_args={"on_failure_callback": called}):
            @task_group(retries=1)
            def job():
                @task
                def submit(ti):
                    return ti.try_number

                @task
                def collect(number):
                    assert number == 2
                    gate("collect")
                    return number

                return collect(submit())

            task(lambda number: number, task_id="after")(job())

            @task_group(timeout=1000)
            def slow():
                gated("stuck", on_failure_callback=None) >> noting("tidy").as_teardown()

            slow()
            task(lambda: 1 / 0, task_id="waits", retries=1, retry_delay=5000, total_timeout=1000)()
            task(lambda: gate("unserved"), task_id="queued", queue="unserved", total_timeout=1000)()
    """)
    site, waits = owner.site, TaskKey("waits")
    owner.until(lambda: {"collect", "stuck"} <= set(site.notes) and owner.run.instance(waits).state == "up_for_retry")
    owner.until(lambda: "unserved" in site.notes or owner.run.instance(TaskKey("queued")).state == "queued")
    owner.restart()
    site.open("collect")
    owner.until(lambda: owner.run.instance(TaskKey("after")).state.finished)

    owner.run.apply(events.Tick(), at=time.time() + 1000)
    tasks = owner.finish()

    assert {name: (each.state, each.try_number) for name, each in tasks.items()} == {
        "job.submit": ("success", 2),
        "job.collect": ("success", 2),
        "after": ("success", 1),
        "slow.stuck": ("failed", 1),
        "slow.tidy": ("success", 1),
        "waits": ("failed", 1),
        "queued": ("failed", 1),
    }
    assert (tasks["slow.stuck"].reason, tasks["waits"].reason) == (
        reasons.TimedOut(1000, "slow"),
        reasons.TimedOut(1000),
    )
    assert xcoms.return_values(owner.db, owner.record.id, "after") == {TaskKey("after"): "2"}
    called = sorted(each for each in site.notes if each.endswith("failed"))
    # A task that is running has only the cleanup time for its callback, and this test makes that short.
    queued = [each for each in called if each == "queued failed"] if "unserved" in site.notes else ["queued failed"]
    assert called == ["job.collect failed", *queued, "waits failed"]
