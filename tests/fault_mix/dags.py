"""The DAG files. Each try of the first four signs the notes, so a try that is lost or runs twice shows."""

SIGN = """
    import fcntl

    def sign(ti, seconds=0):
        with open(SHARED / f"{ti.dag_id} {ti.run_id} {ti.task_id} {ti.map_index}.lock", "w") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                note(f"overlap {ti.dag_id} {ti.run_id} {ti.task_id}")
            note(f"try {ti.dag_id} {ti.run_id} {ti.task_id} {ti.map_index} {ti.try_number}")
            time.sleep(seconds)

    def signing(task_id, seconds=0, **arguments):
        return task(lambda ti: sign(ti, seconds), task_id=task_id, **arguments)()
"""
DEFER = """
    import asyncio
    from airflow.sdk import BaseOperator
    from airflow.triggers.base import BaseTrigger, TriggerEvent

    class Pause(BaseTrigger):
        def __init__(self, blocks):
            self.blocks = blocks

        def serialize(self):
            return "Pause", {"blocks": self.blocks}

        async def run(self):
            (SHARED / "trigger.pid").write_text(str(os.getpid()))
            time.sleep(self.blocks)
            await asyncio.sleep(1)
            yield TriggerEvent(1)

    class Submit(BaseOperator):
        def execute(self, context):
            sign(context["ti"])
            self.defer(trigger=Pause(6 if self.dag_id == "blocking_trigger" else 0), method_name="done")

        def done(self, context, event=None):
            pass
"""

FILES = {
    # No task has retries, so any try that a fault costs fails its run.
    "healthy": """
    with DAG("healthy", schedule=timedelta(seconds=1), start_date=datetime.fromisoformat("START"), catchup=True):
        @task
        def tick(ti, dag_run):
            sign(ti)
            note(f"waited {dag_run.run_after.timestamp()} {time.time()}")

        tick()
    """,
    "work": DEFER
    + """
    from airflow.sdk import Asset

    with DAG("work", schedule=timedelta(seconds=2), start_date=datetime.fromisoformat("START"), catchup=True):
        @task
        def extract(ti):
            sign(ti)
            return [1, 2]

        @task
        def double(n, ti):
            sign(ti, n / 10)
            return 2 * n

        @task(outlets=[Asset("totals")])
        def total(doubled, ti):
            sign(ti)
            assert list(doubled) == [2, 4]

        total(double.expand(n=extract())) >> Submit(task_id="submit")

    with DAG("blocking_trigger"):
        Submit(task_id="submit")
    """,
    "consumer": """
    from airflow.sdk import Asset

    with DAG("consumer", schedule=[Asset("totals")]):
        signing("consume")
    """,
    "changed": """
    dates = {"start_date": datetime(2020, 1, 1), "end_date": datetime(2020, 1, 4)}
    with DAG("changed", schedule="@daily", catchup=True, **dates):
        setup, teardown = signing("setup"), signing("teardown")
        setup >> signing("a", 0.3) >> signing("b", 0.1) >> teardown.as_teardown(setups=setup)
    """,
    "hanging_import": """
    if (SHARED / "hanging_import").exists():
        time.sleep(600)

    with DAG("hanging_import"):
        noting("imported")
    """,
    "bad_timetable": """
    import pendulum
    from airflow.timetables.base import DagRunInfo, Timetable

    class Soon(Timetable):
        def next_dagrun_info(self, *, last_automated_data_interval, restriction):
            assert not (SHARED / "raising_timetable").exists()
            time.sleep(600 * (SHARED / "hanging_timetable").exists())
            if not (SHARED / "timetable_ends").exists():
                return DagRunInfo.exact(pendulum.now("UTC").add(seconds=2))

    with DAG("bad_timetable", schedule=Soon(), start_date=datetime(2020, 1, 1)):
        noting("scheduled")
    """,
    "bad_tasks": """
    with DAG("hanging_callback", on_success_callback=lambda context: time.sleep(600)):
        task(lambda n: n, task_id="t", on_success_callback=lambda context: time.sleep(600)).expand(n=[1, 2, 3])

    with DAG("workerless_queue"):
        task(lambda n: n, task_id="t", queue="nobody").expand(n=list(range(12)))

    with DAG("refused_value"):
        task(lambda: {os.urandom(2000).hex(): 1}, task_id="long_key", multiple_outputs=True)()
        task(lambda: "refused", task_id="by_the_database")()
    """,
}
