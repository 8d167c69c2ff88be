"""A task harms nothing but itself, and cannot tell that it was forked from a shared import."""

import json

from harness import is_alive, wait_until


def test_crashes_stay_with_their_task(turnout):
    result = turnout.run("""
        import ctypes

        with DAG("d"):
            task(lambda: os.kill(os.getpid(), signal.SIGKILL), task_id="killed")()
            task(lambda: ctypes.string_at(0), task_id="segfault")()
            task(lambda: os._exit(0), task_id="vanishes")()
            task(lambda: sys.exit(3), task_id="exits")()
            task(lambda: os.killpg(0, signal.SIGKILL), task_id="kills_its_group")()
            task(lambda: sys.stdout.close() or "fine", task_id="closes_stdout")()
            task(lambda: "fine", task_id="bystander")()
    """)
    assert [name for name, state in result.states.items() if state == "success"] == ["closes_stdout", "bystander"]
    assert result.reasons["killed"] == "its process was killed by SIGKILL (often a lack of memory)"
    assert result.reasons["segfault"] == "its process was killed by SIGSEGV"
    assert result.reasons["vanishes"] == "its process exited with status 0"
    assert result.reasons["exits"].startswith("it raised SystemExit at dag.py")


def test_a_task_that_kills_its_dag_process_stops_no_other(turnout):
    result = turnout.run("""
        @task
        def kill_host():
            parent = os.getppid()
            os.kill(parent, signal.SIGKILL)
            while os.getppid() == parent:
                time.sleep(0.01)
            return 1

        with DAG("d"):
            total = kill_host()
            for step in range(3):
                total = task(lambda n: n + 1, task_id=f"after_{step}")(total)
    """)
    assert result.values["after_2"] == 4


def test_globals_environment_and_folder_do_not_leak(turnout):
    result = turnout.run("""
        SEEN = []

        @task
        def meddle():
            before = [list(SEEN), os.environ.get("LEAK"), os.getcwd()]
            SEEN.append(1)
            os.environ["LEAK"] = "1"
            os.chdir("/")
            return before

        with DAG("d"):
            meddle() >> meddle()
    """)
    assert result.values["meddle"] == result.values["meddle__1"] == [[], None, str(turnout.folder)]


def test_tasks_run_in_parallel_up_to_the_limit(turnout):
    result = turnout.run("""
        @task
        def meet(n):
            (HERE / f"here_{n}").touch()
            while len(list(HERE.glob("here_*"))) < 3:
                time.sleep(0.01)

        with DAG("d", max_active_tasks=3):
            meet.expand(n=list(range(12)))
    """)
    spans = [(task["started_at"], task["ended_at"]) for task in result.tasks.values()]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 3


def test_tasks_draw_different_random_numbers(turnout):
    result = turnout.run("""
        import random
        import numpy.random

        with DAG("d"):
            task(lambda n: [random.random(), numpy.random.random()], task_id="draw").expand(n=[1, 2])
    """)
    (python, numpy), (other_python, other_numpy) = result.values.values()
    assert python != other_python
    assert numpy != other_numpy


def test_a_task_runs_its_own_exit_hooks_and_its_files_before_the_next_starts(turnout):
    result = turnout.run("""
        import atexit

        def note(text):
            with (HERE / "notes").open("a") as notes:
                notes.write(text)

        atexit.register(note, "file ")
        with DAG("d"):
            first = task(lambda: atexit.register(note, "task ") and None, task_id="first")()
            first >> task(lambda: (HERE / "notes").read_text(), task_id="second")()
    """)
    assert result.values["second"] == "task file "


def test_a_task_may_use_multiprocessing_and_threads(turnout):
    turnout.run("""
        from airflow.sdk import Variable
        with DAG("set"):
            task(lambda: [Variable.set(str(n), n * n) for n in range(40)] and None, task_id="set")()
    """)
    result = turnout.run("""
        import multiprocessing.pool
        from airflow.sdk import Variable

        def look_up(n):
            return int(Variable.get(str(n)))

        @task
        def fan_out():
            with multiprocessing.get_context("fork").Pool(4) as forks, multiprocessing.pool.ThreadPool(4) as threads:
                return [forks.map(look_up, range(40), 1), threads.map(look_up, range(40), 1)]

        with DAG("d"):
            fan_out()
    """)
    assert result.values["fan_out"] == [[n * n for n in range(40)]] * 2


def test_a_process_that_a_task_forks_has_no_handler_of_sigterm(turnout):
    result = turnout.run("""
        @task
        def fork():
            if not (child := os.fork()):
                os._exit(signal.getsignal(signal.SIGTERM) != signal.SIG_DFL)
            return [os.waitpid(child, 0)[1], callable(signal.getsignal(signal.SIGTERM))]

        with DAG("d"):
            fork()
    """)
    assert result.values["fork"] == [0, True]


def test_a_task_never_loads_the_database_library(turnout):
    result = turnout.run("""
        with DAG("d"):
            task(lambda ti: [ti.xcom_pull("a"), "sqlalchemy" in sys.modules], task_id="a")()
    """)
    assert result.values["a"] == [None, False]


def test_a_flood_of_output_is_capped_and_the_failure_still_shows(turnout):
    turnout.set("turnout", "max_log_bytes", 20_000_000)
    result = turnout.run("""
        @task
        def flood():
            for _ in range(2000):
                print("x" * 1_000_000)
            raise ValueError("after the flood")

        with DAG("d"):
            flood()
            task(lambda: "fine", task_id="bystander")()
    """)
    [log] = turnout.home.glob("logs/*/*/task_id=flood/*.log")
    assert log.stat().st_size < 21_000_000
    assert "max_log_bytes" in result.logs
    assert "ValueError: after the flood" in result.logs
    assert result.values["bystander"] == "fine"


def test_the_children_of_a_dead_task_die_too(turnout):
    turnout.run("""
        import subprocess

        @task
        def abandon():
            (HERE / "child").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            os.kill(os.getpid(), signal.SIGKILL)

        with DAG("d"):
            abandon()
    """)
    wait_until(lambda: not is_alive((turnout.folder / "child").read_text()))


def test_only_the_result_is_on_standard_output(turnout):
    path = turnout.write("""
        print("at import")
        os.system("echo from a shell at import")
        with DAG("d"):
            task(lambda: os.system("echo from a shell") or print("printed \\udcff"), task_id="a")()
    """)
    done = turnout("run", path, "--json")
    assert json.loads(done.stdout)["state"] == "success"
    for text in ("at import", "a | from a shell\n", "INFO - printed \\udcff"):
        assert text in done.stderr


def test_ids_never_escape_the_logs_folder(turnout):
    turnout.set("scheduler", "allowed_run_id_pattern", ".*")
    source = """
        with DAG(".."):
            task(lambda: 1, task_id="." * 250)()
    """
    assert turnout.run(source, "--run-id", "x/../../../../escaped").state == "success"
    [log] = turnout.folder.rglob("*.log")
    assert len(log.relative_to(turnout.home / "logs").parts) == 4


def test_several_runs_share_a_new_home(turnout):
    path = turnout.write("""
        with DAG("d"):
            total = 0
            for step in range(20):
                total = task(lambda n: n + 1, task_id=f"step_{step}")(total)
    """)
    results = [turnout.finish(process) for process in [turnout.start("run", path, "--json") for _ in range(4)]]
    assert [result.values["step_19"] for result in results] == [20] * 4
    assert len({result.json["run_id"] for result in results}) == 4
