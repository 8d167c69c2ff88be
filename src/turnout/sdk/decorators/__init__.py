"""@dag, @task, @task_group and their relatives."""
