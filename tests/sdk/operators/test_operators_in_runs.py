def test_what_a_file_sets_on_its_tasks_takes_effect(turnout):
    run = turnout.run("""
        import subprocess
        from airflow.lineage.entities import Column, File, Table
        from airflow.operators.empty import EmptyOperator
        from airflow.operators.python import ExternalPythonOperator, ShortCircuitOperator
        from airflow.sdk import Asset, macros

        class Sparing(ShortCircuitOperator):
            def skip(self, dag_run, execution_date, tasks, map_index=-1):
                super().skip(dag_run, execution_date, [each for each in tasks if each.task_id != "spared"])

        class Catching(ExternalPythonOperator):
            def execute(self, context):
                try:
                    super().execute(context)
                except subprocess.CalledProcessError as error:
                    return error.returncode

        def leave():
            sys.exit(3)

        with DAG("set"):
            gate = Sparing(task_id="gate", python_callable=lambda: False)
            gate >> [EmptyOperator(task_id="spared"), EmptyOperator(task_id="cut")]

            @task
            def mapped(x, task):
                return task.owner

            made = mapped.expand(x=[1]).operator
            made.owner = "changed"
            made.on_success_callback.append(lambda context: print("Appended to", context["ti"].task_id))

            column = Column(name="{{ task.task_id }}", data_type="text")
            table = Table(cluster="c", database="d", name="t", columns=[column])

            inlets = [File("/in/{{ 1 + 1 }}"), table]

            @task.external_python(python=sys.executable, inlets=inlets, outlets=[Asset("x://y")])
            def lineage(inlets, outlets):
                return [inlets[0].url, inlets[1].columns[0]["name"], outlets[0].name]

            lineage()
            Catching(task_id="catching", python=sys.executable, python_callable=leave)
            task(task_id="macro")(lambda: macros.ds_add("2024-01-01", 1))()
    """)
    assert (run.states["spared"], run.states["cut"]) == ("success", "skipped")
    assert run.values["mapped[0]"] == "changed" and "Appended to mapped" in run.logs
    assert run.values["lineage"] == ["/in/2", "lineage", "x://y"]
    assert (run.values["catching"], run.values["macro"]) == (3, "2024-01-02")


def test_retry_policies(turnout):
    run = turnout.run("""
        from airflow.sdk import ExceptionRetryPolicy, RetryAction, RetryRule

        POLICY = ExceptionRetryPolicy([
            RetryRule("builtins.PermissionError", RetryAction.FAIL, reason="No retry cures this."),
            RetryRule(OSError, retry_delay=timedelta(0)),
            RetryRule("no_such.Error"),
        ])

        @task(retries=2, retry_delay=timedelta(days=1), retry_policy=POLICY)
        def fail(error):
            raise error

        with DAG("policies"):
            fail.override(task_id="at_once")(PermissionError())
            fail.override(task_id="soon")(ConnectionError())
            fail.override(task_id="broken_rule", retry_delay=0, retries=1)(ValueError())
    """)
    assert {name: task["try_number"] for name, task in run.tasks.items()} == {"at_once": 1, "soon": 3, "broken_rule": 2}
    assert "No retry cures this." in run.logs and "The retry_policy failed" in run.logs


def test_asset_event_sensor(turnout):
    run = turnout.run("""
        from airflow.providers.standard.sensors.asset import AssetEventSensor, RunStart
        from airflow.sdk import Asset, AssetAlias

        ORDERS = Asset("orders")

        with DAG("events", default_args={"asset": ORDERS, "timeout": 0, "soft_fail": True}):
            @task(outlets=[AssetAlias("tables")])
            def update(outlet_events):
                # By its name, as Airflow 2 allows.
                outlet_events["tables"].add(ORDERS, extra={"rows": 3})

            update() >> [
                AssetEventSensor(task_id="found", after=RunStart()),
                AssetEventSensor(task_id="too_few", after="2020-01-01", expected_count=2),
                AssetEventSensor(task_id="too_many", after=RunStart(), expected_count=0, count_policy="exact"),
                AssetEventSensor(task_id="too_late", before=RunStart(offset=-timedelta(hours=1))),
                AssetEventSensor(task_id="rows", after=RunStart(), process_result=lambda all: [all[0].extra]),
            ]
    """)
    [event] = run.values["found"]
    assert (event["asset"]["name"], event["source_task_id"], run.values["rows"]) == ("orders", "update", [{"rows": 3}])
    assert [name for name, state in sorted(run.states.items()) if state == "skipped"] == [
        "too_few",
        "too_late",
        "too_many",
    ]
