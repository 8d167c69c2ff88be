"""`turnout migrate verify`, on runs that real Airflow has made."""

import json

from environments.changeable_airflow import Changeable
from environments.filled_airflow import IN_CI, only

LATER = "'2100-01-01 00:00:00.000000'"


def test_every_run_agrees_but_that_of_the_changed_dag(turnout, filled):
    done = turnout("migrate", "verify", *filled.options)

    assert done.stdout.split("\n\n") == [
        "13 of 14 runs agree.",
        "The DAG has changed since: 1 run\n  changed, first\n    Since then, the DAG has lost dropped. "
        "Airflow has second as skipped, and we reach success: it has nothing to do.",
        "Not replayed, since they have not ended: 2 runs of unfinished.",
        "Not replayed, since their DAGs have no file: 1 run of deleted.",
        "There is no true difference in the runs that could be judged.\n",
    ]
    assert "Replaying runs" in done.stderr
    assert not turnout.home.exists()


@only(*IN_CI)
def test_each_run_that_does_not_agree_gets_its_cause(turnout, filled, tmp_path):
    airflow = Changeable(filled, tmp_path)
    airflow.sql(
        # What the branch and the short circuit of `rules` chose then shows only in the states.
        "DELETE FROM xcom",
        # Nothing explains this one.
        "UPDATE task_instance SET state = 'skipped' WHERE dag_id = 'mapped' AND task_id = 'total'",
        # The audit log has the marking of `broken`.
        "UPDATE task_instance SET state = 'upstream_failed' WHERE dag_id = 'marked' AND task_id = 'after'",
        "UPDATE task_instance SET state = 'failed' WHERE dag_id = 'invoices' AND task_id = 'send'",
        f"UPDATE task_instance SET state = 'failed', updated_at = {LATER} WHERE dag_id = 'orders' AND run_id = 'first'",
    )
    airflow.sql("DELETE FROM task_instance WHERE dag_id = 'customers'")
    if not airflow.is_2:
        # An earlier version with the same tasks, edges and rules explains nothing.
        earlier, of_mapped = f"'{'0' * 32}'", "WHERE dag_id = 'mapped'"
        airflow.sql(
            f"""INSERT INTO dag_version (id, version_number, dag_id, created_at, last_updated)
                SELECT {earlier}, 0, dag_id, created_at, last_updated FROM dag_version {of_mapped} LIMIT 1""",
            f"""INSERT INTO serialized_dag (id, dag_version_id, dag_id, data, dag_hash, created_at, last_updated)
                SELECT {earlier}, {earlier}, dag_id, data, 'other', '2020-01-01', '2020-01-01'
                FROM serialized_dag {of_mapped} LIMIT 1""",
            f"UPDATE dag_run SET created_dag_version_id = {earlier} {of_mapped}",
        )
    file = airflow.home / "dags/ledger.py"
    file.write_text(file.read_text().replace("    post()\n", "    post() >> EmptyOperator(task_id='close')\n"))
    (airflow.home / "dags/changed.py").write_text("from airflow import DAG, nothing")
    dag_ids = "mapped", "marked", "invoices", "orders", "ledger", "rules", "changed", "customers"
    named = [f"--dag-id={each}" for each in dag_ids]
    found = json.loads(turnout("migrate", "verify", *airflow.options, *named, "--json", exits=1).stdout)

    assert (found["replayed"], found["agree"], found["not_replayed"]["not_loaded"]) == (9, 2, {"changed": 1})
    assert found["not_replayed"]["without_tasks"] == {"customers": 1}
    assert found["causes"] == {"true_difference": 1, "dag_changed": 3, "cleared_or_marked": 3, "timing": 0}
    by_dag = {each["dag_id"]: (each["cause"], each["explanation"]) for each in found["disagreements"]}
    assert by_dag["mapped"] == (
        "true_difference",
        "Airflow has total as skipped, and we reach success: it has nothing to do.",
    )
    assert by_dag["ledger"] == ("dag_changed", "Since then, the DAG has gained close. The other tasks agree.")
    assert by_dag["marked"][1].endswith("patch_task_instance by admin.")
    assert by_dag["invoices"][1].endswith("It was marked so, without running.")
    assert by_dag["orders"][1].endswith("export was changed after the run had ended.")
