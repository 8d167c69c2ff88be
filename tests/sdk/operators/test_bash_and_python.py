def test_bash_sensor(turnout):
    run = turnout.run("""
        from airflow.sensors.bash import BashSensor

        SECOND_TIME = 'test -e "$FLAG" || { touch "$FLAG"; exit 3; }'

        def flag(name):
            return {"FLAG": f"{HERE}/{name}; $(exit 1)", "PATH": os.environ["PATH"]}

        with DAG("bash", default_args={"poke_interval": 0.01, "retries": 1, "retry_delay": 0}):
            BashSensor(task_id="any_code", bash_command=SECOND_TIME, env=flag("any"))
            BashSensor(task_id="retry_code", bash_command=SECOND_TIME, env=flag("retry"), retry_exit_code=3)
            BashSensor(task_id="other_code", bash_command=SECOND_TIME, env=flag("other"), retry_exit_code=4)
            BashSensor(task_id="rendered", bash_command='test "$AIRFLOW_CTX_TASK_ID" = {{ task.task_id }}', timeout=0)
    """)
    assert run.states == {"any_code": "success", "retry_code": "success", "other_code": "failed", "rendered": "success"}
    assert "exited with 3" in run.logs


def test_bash_arguments_act(turnout):
    turnout.env["INHERITED"] = "kept"
    turnout.write("echo {{ task.task_id }}", "script.sh", prelude="")
    run = turnout.run("""
        import json
        from airflow.operators.bash import BashOperator

        with DAG("bash"):
            SHOW = 'echo "$GIVEN,$INHERITED"'
            BashOperator(task_id="replaced", bash_command=SHOW, env={"GIVEN": "{{ 1 + 1 }}"})
            BashOperator(task_id="appended", bash_command=SHOW, env={"GIVEN": "2"}, append_env=True)
            BashOperator(task_id="encoded", bash_command=r"printf 'caf\\xe9'", output_encoding="latin-1")
            BashOperator(task_id="skipped", bash_command="exit 5", skip_on_exit_code=[4, 5])
            BashOperator(task_id="not_skipped", bash_command="exit 99", skip_on_exit_code=None)
            BashOperator(task_id="folder", bash_command="ls script.*", cwd=str(HERE))

            @task.bash
            def script():
                return "script.sh"

            @task.bash(output_processor=json.loads, multiple_outputs=True)
            def several():
                return '''echo '{"rows": 3}' '''

            @task.bash(multiple_outputs=True, env={"GIVEN": "rows"})
            def single(rows):
                return f"echo {rows} $GIVEN"

            script()
            single(several()["rows"])
    """)
    assert {name: value for name, value in run.values.items() if value} == {
        "replaced": "2,",
        "appended": "2,kept",
        "encoded": "café",
        "folder": "script.sh",
        "script": "script",
        "several": {"rows": 3},
        "single": "3 rows",
    }
    assert (run.states["skipped"], run.states["not_skipped"]) == ("skipped", "failed")


def test_python_arguments_act(turnout):
    turnout.write("select {{ 1 + 1 }}", "query.sql", prelude="")
    run = turnout.run("""
        from airflow.operators.python import PythonOperator
        from airflow.sdk import PokeReturnValue
        from airflow.sensors.python import PythonSensor

        def show(first, second, templates_dict):
            return [first, second, templates_dict["query"]]

        def sense(first, second, templates_dict):
            return PokeReturnValue(True, show(first, second, templates_dict))

        with DAG("python"):
            call = {"op_args": ["{{ 1 }}"], "op_kwargs": {"second": "{{ 2 }}"}}
            PythonOperator(
                task_id="operator", python_callable=show, templates_dict={"query": "query.sql"},
                templates_exts=[".sql"], show_return_value_in_logs=False, **call,
            )
            PythonSensor(task_id="sensor", python_callable=sense, templates_dict={"query": "{{ 3 }}"}, **call)
            task.sensor(sense, task_id="decorated", templates_dict={"query": "{{ 4 }}"})("{{ 1 }}", second=2)
    """)
    assert run.values == {"operator": ["1", "2", "select 2"], "sensor": ["1", "2", "3"], "decorated": ["1", 2, "4"]}
    assert "Returned value" not in run.logs
