"""What must hold once the faults are over, and every run has ended."""

from collections import Counter, defaultdict
from itertools import pairwise

UNCHANGED = ("healthy", "work", "consumer", "blocking_trigger")


def check_all(site):
    """Returns the number of tries that were checked."""
    notes = [note.split() for note in site.notes]
    tries = Counter(tuple(words[1:]) for words in notes if words[0] == "try")
    _none([each for each, times in tries.items() if times > 1], "a try ran twice")
    _none([words for words in notes if words[0] == "overlap"], "two tries of a task ran at once")

    tasks = site.sql("""
        SELECT dag_id, run_id, task_id, map_index, try_number, t.state, t.reason, r.state
        FROM turnout_tasks t JOIN turnout_runs r ON r.id = t.run
    """)
    unchanged = [row for row in tasks if row[0] in UNCHANGED]
    _none([row for row in unchanged if row[4:6] != (1, "success")], "a fault cost a try")
    assert {tuple(map(str, row[:5])) for row in unchanged} == {each for each in tries if each[0] in UNCHANGED}
    _check_changed_runs([row for row in tasks if row[0] == "changed"], tries)
    _check_schedules(site)
    _check_assets(site)
    assert {row[5] for row in tasks if row[0] in ("refused_value", "workerless_queue")} <= {"failed"}
    assert {row[5] for row in tasks if row[0] == "hanging_callback"} <= {"success"}
    return len(tries)


def _none(found, fault):
    assert not found, f"{fault}: {found[:10]}"


def _check_changed_runs(tasks, tries):
    by_run = defaultdict(dict)
    for *names, state, reason, run_state in tasks:
        by_run[names[1]][names[2]] = state
        if '"Completed"' in reason:
            assert tuple(map(str, names)) in tries, f"{names} succeeded without running"
        assert run_state != "success" or state == "success", f"{names} is {state} in a successful run"
    for run_id, states in by_run.items():
        assert states["setup"] != "success" or states["teardown"] == "success", f"{run_id} was not torn down"


def _check_schedules(site):
    for dag_id, period in (("healthy", 1), ("work", 2)):
        dates = site.sql("SELECT logical_date FROM turnout_runs WHERE dag_id = :d ORDER BY 1", d=dag_id)
        assert {after - before for (before,), (after,) in pairwise(dates)} <= {period}, "a run is missing or doubled"


def _check_assets(site):
    ((updates, delivered),) = site.sql("""
        SELECT (SELECT count(*) FROM turnout_asset_events), count(run) FROM turnout_asset_deliveries
    """)
    assert updates == delivered == len(site.runs("work"))


def waits_of_healthy_dag(site, outages):
    """From when each run was due until its task began, less the time in between that the database was away.

    Each comes with when the run was due, and the longest is last.
    """
    waits = []
    for _, due, began in (note.split() for note in site.notes if note.startswith("waited ")):
        due, began = float(due), float(began)
        waits.append((began - due - sum(max(0, min(end, began) - max(start, due)) for start, end in outages), due))
    return sorted(waits)
