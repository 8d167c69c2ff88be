"""expand_kwargs takes one dict per instance, from a literal or an upstream task."""

from datetime import datetime

from airflow.decorators import dag, task


@dag(
    dag_id="mapping_expand_kwargs",
    schedule=None,
    start_date=datetime(2026, 1, 1),
    catchup=False,
)
def pipeline():
    @task
    def jobs():
        return [{"name": "ada"}, {"name": "bob", "greeting": "hey"}, {"name": "cy", "unknown": 1}]

    @task
    def greet(name, mark, greeting="hello"):
        return f"{greeting} {name}{mark}"

    greet.override(task_id="from_task").partial(mark="!").expand_kwargs(jobs())
    greet.override(task_id="from_literal").expand_kwargs([{"name": "dee", "mark": "?"}, {"name": "eve", "mark": "."}])


pipeline()
