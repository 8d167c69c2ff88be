"""Sensors that reschedule and tasks that defer."""

import signal

from harness import is_alive, wait_until

WAITER = """
        import asyncio
        from airflow.sdk import BaseOperator, Variable
        from airflow.triggers.base import BaseTrigger, TaskSkippedEvent, TriggerEvent

        class Appears(BaseTrigger):
            def __init__(self, name, then="fire"):
                self.name, self.then = name, then

            def serialize(self):
                return "not.importable.Appears", {"name": self.name, "then": self.then}

            async def run(self):
                assert isinstance(self.trigger_id, int) and self.task_id == self.task_instance.task_id
                self.log.info("watching %s, by %s", self.name, Variable.get("nobody", "default"))
                (HERE / "watcher").write_text(str(os.getpid()))
                while not (HERE / self.name).exists():
                    await asyncio.sleep(0.01)
                if self.then == "raise":
                    raise ConnectionError("no route")
                if self.then == "die":
                    os._exit(7)
                yield TaskSkippedEvent() if self.then == "skip" else TriggerEvent((self.name, datetime(2026, 1, 1)))

            async def cleanup(self):
                (HERE / f"cleaned_{self.name}").touch()

        class Wait(BaseOperator):
            def __init__(self, name, then="fire", patience=None, **kwargs):
                super().__init__(**kwargs)
                self.trigger, self.patience = Appears(name, then), patience

            def execute(self, context):
                context["ti"].xcom_push("before", "kept")
                self.defer(trigger=self.trigger, method_name="done", kwargs={"n": {1}}, timeout=self.patience)

            def done(self, context, event, n):
                return [repr(event), repr(n), context["ti"].xcom_pull(self.task_id, key="before")]
"""


def test_waiting_tasks_hold_no_slot(turnout):
    turnout.set("core", "parallelism", 1)
    result = turnout.run(f"""{WAITER}
        @task.sensor(mode="reschedule", poke_interval=0.05)
        def poking():
            return (HERE / "go").exists()

        with DAG("d"):
            Wait(task_id="deferring", name="go")
            poking()
            task(lambda: (HERE / "go").touch(), task_id="release")()
    """)
    assert set(result.states.values()) == {"success"}
    assert result.values["deferring"] == ["('go', datetime.datetime(2026, 1, 1, 0, 0))", "{1}", "kept"]
    assert [task["try_number"] for task in result.tasks.values()] == [1, 1, 1]
    assert "watching go, by default" in turnout("tasks", "logs", "d", "deferring").stdout


def test_the_ways_a_wait_can_end(turnout):
    result = turnout.run(f"""{WAITER}
        with DAG("d"):
            Wait(task_id="raises", name="dag.py", then="raise")
            Wait(task_id="skips", name="dag.py", then="skip")
            Wait(task_id="times_out", name="never", patience=0.3)
            Wait(task_id="overruns", name="never", execution_timeout=timedelta(seconds=1))
    """)
    assert result.states == {"raises": "failed", "skips": "skipped", "times_out": "failed", "overruns": "failed"}
    assert "ConnectionError: no route" in result.reasons["raises"]
    assert "did not fire in time" in result.reasons["times_out"]
    assert "execution_timeout" in result.reasons["overruns"]


def test_the_death_of_the_triggers_process_fails_the_try(turnout):
    result = turnout.run(f"""{WAITER}
        with DAG("d"):
            Wait(task_id="dies", name="dag.py", then="die", retries=1, retry_delay=0)
    """)
    assert result.tasks["dies"]["try_number"] == 2
    assert "exited with status 7" in result.reasons["dies"]


def test_an_interrupt_cancels_the_trigger_and_lets_it_clean_up(turnout):
    path = turnout.write(f"""{WAITER}
        with DAG("d"):
            Wait(task_id="waits", name="never")
    """)
    process = turnout.start("run", path, "--json")
    watcher = turnout.folder / "watcher"
    pid = wait_until(lambda: watcher.exists() and watcher.read_text())
    process.send_signal(signal.SIGINT)
    assert turnout.finish(process).states == {"waits": "skipped"}
    wait_until(lambda: not is_alive(pid))
    assert (turnout.folder / "cleaned_never").exists()
