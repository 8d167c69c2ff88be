"""A branch, and a join that is skipped although the chosen path succeeded."""

from airflow.sdk import DAG, task

with DAG("shipping", params={"kg": 2}):

    @task.branch
    def choose(params):
        if params["kg"] > 500:
            return "hold"
        return "by_road" if params["kg"] > 20 else "by_air"

    @task
    def by_air():
        print("Booked on the evening flight")

    @task
    def by_road():
        print("Booked on the morning lorry")

    @task
    def hold():
        print("Too heavy to book without a quote")

    @task
    def invoice():
        print("Invoice sent")

    @task
    def archive():
        print("Order archived")

    choose() >> [by_air(), by_road(), hold()] >> invoice() >> archive()
