"""The scheduler follows the DAGs folder."""

import os
import sys

import pytest
from harness import wait_until

pytestmark = pytest.mark.deployment

SAYS = "with DAG('d'):\n    gated('first') >> task(lambda: note({!r}), task_id='second')()"


def active(turnout):
    return {dag_id for (dag_id,) in turnout.sql("SELECT dag_id FROM turnout_dags WHERE is_active")}


def errors(turnout):
    return [error for (error,) in turnout.sql("SELECT error FROM turnout_dag_files WHERE error IS NOT NULL")]


def test_files_come_and_go(turnout):
    scheduler = turnout.scheduler()
    path = turnout.add_dag("dag = DAG('d')", "deep/down/d.py")
    turnout.add_dag("dag = DAG('draft')", "draft_one.py")
    wait_until(lambda: active(turnout) == {"d", "draft"})
    turnout.write("draft_*", "home/dags/.airflowignore", prelude="")
    wait_until(lambda: active(turnout) == {"d"})
    path.unlink()
    wait_until(lambda: not active(turnout))
    # If the watcher's thread had died, the scheduler's slow polling would have found all of that.
    assert "Traceback" not in scheduler.out.read_text() + scheduler.err.read_text()


def test_a_change_to_a_sibling_module_is_seen(turnout):
    turnout.write("NAME = 'one'", "home/dags/names.py", prelude="")
    turnout.add_dag("import names\ndag = DAG(names.NAME)")
    turnout.scheduler()
    wait_until(lambda: active(turnout) == {"one"})
    turnout.write("NAME = 'other'", "home/dags/names.py", prelude="")
    wait_until(lambda: active(turnout) == {"other"})


def test_a_new_file_for_a_factory_is_seen(turnout):
    turnout.write("one", "home/dags/specs/a/one.txt", prelude="")
    turnout.add_dag("for spec in HERE.rglob('*.txt'):\n    globals()[spec.stem] = DAG(spec.read_text())")
    turnout.scheduler()
    wait_until(lambda: active(turnout) == {"one"})
    turnout.write("two", "home/dags/specs/b/two.txt", prelude="")
    wait_until(lambda: active(turnout) == {"one", "two"})


def test_a_broken_file_leaves_the_last_good_version(turnout):
    turnout.open()
    turnout.add_dag(SAYS.format("good"))
    turnout.scheduler()
    wait_until(lambda: active(turnout))
    turnout.add_dag("with DAG('d':")
    wait_until(lambda: errors(turnout))

    assert "dag.py" in turnout("dags", "list-import-errors", exits=1).stdout
    turnout.trigger("r", "d", "--wait")
    assert turnout.notes == ["first", "good"]
    turnout.add_dag(SAYS.format("mended"))
    wait_until(lambda: not errors(turnout))


def test_files_that_hang_or_crash_delay_no_other(turnout):
    turnout.set("core", "dagbag_import_timeout", 0)
    for number in range(10):
        turnout.add_dag(f"gate('hangs{number}')\ndag = DAG('hangs{number}')", f"a_hangs{number}.py")
    turnout.add_dag("os.kill(os.getpid(), signal.SIGKILL)\ndag = DAG('crashes')", "b_crashes.py")
    turnout.add_dag("with DAG('d', schedule='@once', start_date=datetime(2024, 1, 1)):\n    noting('t')", "c.py")
    turnout.scheduler()
    turnout.succeeded(1)
    assert "SIGKILL" in wait_until(lambda: errors(turnout))[0]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells whether a process is computing.")
def test_no_more_imports_compute_at_once_than_there_are_cores(turnout):
    for number in range(4):
        busy = "until = time.process_time() + 0.3\nwhile time.process_time() < until: pass"
        turnout.add_dag(f"note('begins')\n{busy}\nnote('ends')\ndag = DAG('d{number}')", f"d{number}.py")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        turnout("dags", "reserialize")
    finally:
        os.sched_setaffinity(0, cores)
    # A file may be caught waiting for a moment, which lets one more in.
    assert turnout.notes.index("ends") < 4 == turnout.notes.count("ends")


def test_a_run_keeps_its_version_even_across_a_restart(turnout):
    turnout.add_dag(SAYS.format("old"))
    scheduler = turnout.scheduler()
    turnout.trigger("r")
    turnout.reached("first")
    turnout.add_dag(SAYS.format("new"))
    scheduler.terminate()
    scheduler.wait()
    turnout.open()
    turnout.scheduler()
    turnout.ended("r")
    turnout.trigger("s", "d", "--wait")
    assert turnout.notes == ["first", "old", "first", "new"]


def test_a_folder_that_is_a_link_may_be_pointed_elsewhere(turnout):
    link, swap = turnout.folder / "current", turnout.folder / "next"
    link.symlink_to(turnout.write("dag = DAG('one')", "first/dag.py").parent)
    turnout.set("core", "dags_folder", link)
    turnout.scheduler()
    wait_until(lambda: active(turnout) == {"one"})
    swap.symlink_to(turnout.write("dag = DAG('two')", "second/dag.py").parent)
    swap.replace(link)
    wait_until(lambda: active(turnout) == {"two"})
    turnout.write("dag = DAG('three')", "second/dag.py")
    wait_until(lambda: active(turnout) == {"three"})
