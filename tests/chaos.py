"""Killing the scheduler at random moments while it catches up on a schedule, and then checking the books."""

import random
import signal
from collections import Counter
from datetime import date, timedelta

from harness import wait_until

DAG = """
    from airflow.exceptions import AirflowException

    def sign(ti, ds):
        note(f"{{ds}} {{ti.task_id}} {{ti.map_index}} {{ti.try_number}}")

    with DAG(
        "d", schedule="@daily", start_date=datetime(2000, 1, 1), end_date=datetime.fromisoformat("{last}"),
        catchup=True, max_active_runs=3, default_args={{"retries": 50, "retry_delay": 0}},
    ):
        @task
        def extract(ti, ds):
            sign(ti, ds)
            return [1, 2, 3]

        @task
        def double(n, ti, ds):
            sign(ti, ds)
            time.sleep(n / 20)
            return 2 * n

        @task.branch
        def choose(doubled, ti, ds, logical_date):
            sign(ti, ds)
            assert list(doubled) == [2, 4, 6]
            return "odd" if logical_date.day % 2 else "even"

        @task
        def arm(ti, ds):
            sign(ti, ds)
            if ti.try_number == 1:
                raise AirflowException("Only the first try fails.")

        join = task(sign, task_id="join", trigger_rule="none_failed_min_one_success")()
        choose(double.expand(n=extract())) >> [arm.override(task_id=name)() for name in ("odd", "even")] >> join
"""
# An ordinary run has this many tries.
TRIES = 8


def run_chaos(turnout, seed, days):
    """Returns how often each kind of blow fell."""
    rng, blows = random.Random(seed), Counter()
    dates = [date(2000, 1, 1) + timedelta(day) for day in range(days)]
    turnout.add_dag(DAG.format(last=dates[-1]))
    while (target := len(turnout.notes) + rng.randint(1, 3 * TRIES)) < days * TRIES:
        scheduler = turnout.scheduler()
        wait_until(lambda: len(turnout.notes) >= target)
        blows[blow := rng.choice(["SIGKILL", "SIGKILL", "SIGTERM", "everything"])] += 1
        if blow == "everything":
            turnout.kill_all(scheduler)
        else:
            scheduler.send_signal(signal.Signals[blow])
            scheduler.wait()
    turnout.scheduler()
    check_books(turnout, dates, lost_tries_allowed=bool(blows["everything"]))
    return blows


def check_books(turnout, dates, *, lost_tries_allowed):
    assert turnout.succeeded(len(dates)) == [f"scheduled__{day}T00:00:00+00:00" for day in dates]
    assert [note for note, times in Counter(turnout.notes).items() if times > 1] == [], "a try ran twice"
    ends = turnout.sql("""
        SELECT run_id, task_id, map_index, try_number, c.state, c.reason
        FROM turnout_changes c JOIN turnout_runs r ON r.id = c.run
        WHERE task_id IS NOT NULL AND c.state IN ('success', 'up_for_retry')
    """)
    signed, lost = set(), set()
    for run_id, task_id, index, try_number, state, reason in ends:
        was_cut_off = state == "up_for_retry" and "Only the first try" not in reason
        (lost if was_cut_off else signed).add(f"{run_id[11:21]} {task_id} {index} {try_number}")
        assert not was_cut_off or (lost_tries_allowed and '"Lost"' in reason), (run_id, task_id, reason)
    assert set(turnout.notes) - lost == signed
    successes = Counter(end[:3] for end in ends if end[4] == "success")
    assert (len(successes), set(successes.values())) == (len(dates) * (TRIES - 1), {1})
