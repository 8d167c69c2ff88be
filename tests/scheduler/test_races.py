from harness import ROOT

RACES = ROOT / "tests/cases/races"


def test_a_late_skip_leaves_a_started_task_alone(turnout):
    result = turnout.run(RACES / "always_races_short_circuit.py")
    assert result.states == {"warm_up": "success", "gate": "success", "eager": "success"}
    assert result.values["eager"] == "ran"


def test_a_teardown_waits_for_all_work_in_its_scope(turnout):
    result = turnout.run(RACES / "teardown_races_running_work.py")
    assert result.values["release"] == {"slow_finished": True}


def test_a_run_that_times_out_fails_and_skips_what_is_unfinished(turnout):
    result = turnout.run(RACES / "dagrun_timeout_skips_running.py")
    assert (result.state, result.states) == ("failed", {"wait": "skipped", "cleanup": "skipped"})
    assert result.reasons["wait"] == "the run passed its dagrun_timeout of 8 s"


def test_a_join_takes_the_state_of_the_task_that_decided_it_first(turnout):
    result = turnout.run(RACES / "skip_races_failure.py")
    first = min(["skips", "fails"], key=lambda name: result.tasks[name]["ended_at"])
    assert result.states["join"] == {"skips": "skipped", "fails": "upstream_failed"}[first]
