"""Workers, schedulers, the broker and the database each die, freeze or restart."""

import signal
from collections import Counter

import pytest
from chaos import run_chaos
from harness import is_alive, wait_until
from servers import RabbitMq

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

CHAIN = """
    with DAG("d"):
        noting("first") >> gated("middle", retries=RETRIES, retry_delay=0) >> noting("last")
"""
ONCE_EACH = ["first", "middle", "last"]


def at_the_middle(turnout, retries=0):
    turnout.add_dag(CHAIN.replace("RETRIES", str(retries)))
    turnout.trigger()
    return turnout.reached("middle")


def holder(turnout, schedulers, run_id="r"):
    ((owner,),) = turnout.sql("SELECT owner FROM turnout_runs WHERE run_id = :r", r=run_id)
    return next(each for each in schedulers if owner.startswith(f"scheduler-{each.pid}-"))


def lose_a_worker(turnout, which, retries):
    turnout.set("turnout", "worker_lease", 6)
    turnout.set("turnout", "scheduler_lease", 6)
    turnout.scheduler()
    worker = turnout.worker("one")
    task = at_the_middle(turnout, retries)
    turnout.worker("two")
    worker.send_signal(which)
    wait_until(lambda: turnout.notes.count("middle") == 2 or turnout.runs()["r"] == "failed")
    assert not is_alive(task)
    worker.send_signal(signal.SIGCONT)
    turnout.open()


@pytest.mark.parametrize("which", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_workers_task_is_dead_before_it_is_tried_again(turnout, which):
    lose_a_worker(turnout, which, retries=1)
    assert turnout.ended() == "success"
    assert turnout.notes == ["first", "middle", "middle", "last"]
    assert turnout.tasks(column="try_number") == {"first": 1, "middle": 2, "last": 1}


def test_on_rabbitmq_a_run_and_then_a_workers_death(local, tmp_path):
    broker = RabbitMq(tmp_path).start()
    try:
        local.use_celery(broker)
        local.add_dag("with DAG('fan'):\n    task(lambda n: n, task_id='t').expand(n=list(range(40)))", "fan.py")
        lose_a_worker(local, signal.SIGKILL, retries=0)
        why = " ".join(local("why", "d", "last").stdout.split())
        assert "its worker one@test died, or lost touch with the database" in why
        local("dags", "trigger", "fan", "--wait")
    finally:
        broker.stop()


@pytest.mark.parametrize("which", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("has_workers", [True, False])
def test_a_scheduler_takes_over_from_another(local, broker, which, has_workers):
    turnout = local
    turnout.set("turnout", "scheduler_lease", 4)
    if has_workers:
        turnout.use_celery(broker)
        turnout.worker()
    schedulers = [turnout.scheduler(), turnout.scheduler()]
    at_the_middle(turnout)
    victim = holder(turnout, schedulers)

    victim.send_signal(which)
    wait_until(lambda: holder(turnout, schedulers) is not victim)
    turnout.open()
    assert turnout.ended() == "success"

    if which is signal.SIGSTOP:
        victim.send_signal(signal.SIGCONT)
        wait_until(lambda: victim.out.read_text().count("is watching") == 2)
        next(each for each in schedulers if each is not victim).kill()
        turnout.settle()
    assert turnout.notes == ONCE_EACH
    assert turnout.sql("SELECT count(*) FROM turnout_changes WHERE task_id = 'middle' AND state = 'success'") == [(1,)]


def test_a_scheduler_whose_lease_was_revoked_can_change_nothing(turnout):
    turnout.set("turnout", "scheduler_lease", 600)
    scheduler = turnout.scheduler()
    turnout.worker()
    at_the_middle(turnout)
    turnout.sql("UPDATE turnout_leases SET expires_at = 0 WHERE owner LIKE 'scheduler%' RETURNING owner")
    turnout.open()
    assert turnout.ended() == "success"
    assert "its runs were taken over" in scheduler.out.read_text()
    assert turnout.notes == ONCE_EACH


def test_schedulers_share_the_runs_and_the_limits(turnout):
    turnout("pools", "set", "two", 2, "")
    turnout.add_dag("""
        def work(n, run_id):
            note("in")
            gate(run_id)
            note("out")

        with DAG("d"):
            task(work, pool="two").expand(n=list(range(12)))
    """)
    schedulers = [turnout.scheduler(), turnout.scheduler()]
    turnout.worker()
    for run_id in "rs":
        turnout.trigger(run_id)
        wait_until(lambda run_id=run_id: turnout.tasks(run_id))
    assert holder(turnout, schedulers, "r") is not holder(turnout, schedulers, "s")
    assert "the pool two is full" in " ".join(turnout("why", "d", "work", "--run", "s").stdout.split())

    turnout.open()

    assert turnout.ended("r") == turnout.ended("s") == "success"
    seen = Counter()
    for note in turnout.notes:
        seen[note] += 1
        assert seen["in"] - seen["out"] <= 2
        assert seen["r"] < 12 or seen["s"], "one scheduler kept the pool to itself"


def test_a_scheduler_with_its_own_tasks_shares_only_its_home(local):
    local.scheduler()
    local.env["TURNOUT_HOME"] = str(local.folder / "elsewhere")
    assert "or else all have [core] executor = CeleryExecutor" in local("scheduler", exits=1).stderr


def test_messages_that_the_broker_has_lost_are_sent_again(turnout, broker):
    turnout.add_dag("with DAG('d'):\n    gated('running', priority_weight=2), noting('waiting')")
    turnout.scheduler()
    turnout.worker("one", "-c", 1)
    turnout.trigger()
    turnout.reached("running")
    wait_until(lambda: broker.client.llen("turnout.default"))
    broker.stop()
    turnout.open()
    wait_until(lambda: turnout.tasks() == {"running": "success", "waiting": "queued"})
    broker.start()
    assert turnout.ended() == "success"
    assert turnout.notes == ["running", "waiting"]


def test_a_task_may_outlast_the_visibility_timeout(turnout, broker):
    turnout.set("celery_broker_transport_options", "visibility_timeout", 0)
    turnout.scheduler()
    turnout.worker("one")
    at_the_middle(turnout)
    wait_until(lambda: not broker.client.exists("unacked"))
    # A worker that starts puts back every message that is overdue.
    turnout.worker("two")
    turnout.settle()
    turnout.open()
    assert turnout.ended() == "success"
    assert turnout.notes == ONCE_EACH


@pytest.mark.parametrize("has_workers", [True, False])
def test_a_task_and_its_result_outlast_a_restart_of_postgresql(local, broker, postgres_server, has_workers):
    turnout = local
    turnout.set("turnout", "worker_lease", 60)
    if has_workers:
        turnout.use_celery(broker)
        turnout.worker()
    scheduler = turnout.scheduler()
    task = at_the_middle(turnout)
    postgres_server.stop()
    try:
        wait_until(lambda: "Starting afresh" in scheduler.out.read_text())
        turnout.open()
        wait_until(lambda: not is_alive(task))
    finally:
        postgres_server.start()
    assert turnout.ended() == "success"
    assert turnout.notes == ONCE_EACH


def test_a_worker_without_its_database_stops_its_task(turnout, postgres_server):
    turnout.set("turnout", "worker_lease", 6)
    turnout.scheduler()
    turnout.worker()
    task = at_the_middle(turnout, retries=1)
    postgres_server.stop()
    try:
        wait_until(lambda: not is_alive(task))
    finally:
        postgres_server.start()
    turnout.open()
    assert turnout.ended() == "success"
    assert turnout.sql("SELECT try_number FROM turnout_changes WHERE reason LIKE '%Lost%one@test%'") == [(1,)]


def test_every_try_runs_once_whenever_a_scheduler_dies(turnout):
    turnout.worker("one")
    turnout.worker("two")
    assert run_chaos(turnout, seed=3, days=10).total() > 2
