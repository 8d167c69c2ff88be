import base64
import json

IMPORTS = """
        from airflow.providers.http.operators.http import HttpOperator, SimpleHttpOperator
        from airflow.providers.http.sensors.http import HttpSensor
"""


def test_operator_renders_logs_in_and_filters(turnout, web):
    turnout("connections", "add", "api", "--conn-uri", f"http://reader:open-sesame@{web.address}")
    web.answers |= {"/orders": [(200, {"count": 3})], "/broken": [(500, None)]}
    run = turnout.run(
        IMPORTS
        + """
        with DAG("api", default_args={"http_conn_id": "api"}):
            HttpOperator(
                task_id="post", endpoint="orders", data='{"dag": "{{ dag.dag_id }}"}',
                response_filter=lambda response: response.json()["count"],
            ) >> SimpleHttpOperator(task_id="broken", endpoint="broken", method="GET")
        """
    )

    assert run.states == {"post": "success", "broken": "failed"}, run.logs
    assert run.values["post"] == 3
    assert "500" in run.reasons["broken"]
    assert json.loads(web.requests[0].body) == {"dag": "api"}
    assert web.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"reader:open-sesame").decode()


def test_sensor_pokes_until_the_page_is_there(turnout, web):
    web.answers["/ready"] = [(404, None), (404, None), (200, True)]
    run = turnout.run(
        IMPORTS
        + """
        with DAG("api"):
            HttpSensor(task_id="wait", endpoint="ready", poke_interval=0.01)
        """
    )

    assert run.states == {"wait": "success"}, run.logs
    assert len(web.requests) == 3


def test_deferred_operator_and_sensor_find_a_stored_connection(turnout, web):
    turnout("connections", "add", "api", "--conn-uri", f"http://{web.address}")
    web.answers |= {"/ready": [(404, None), (404, None), (200, True)], "/orders": [(200, [1, 2])]}
    run = turnout.run(
        IMPORTS
        + """
        with DAG("api", default_args={"http_conn_id": "api", "deferrable": True}):
            HttpSensor(task_id="wait", endpoint="ready", poke_interval=0.01) >> HttpOperator(
                task_id="get", endpoint="orders", method="GET", response_filter=lambda response: response.json()
            )
        """
    )

    assert run.states == {"wait": "success", "get": "success"}, run.logs
    assert run.values["get"] == [1, 2]
    assert "Deferred until HttpSensorTrigger fires" in run.logs
    assert "Deferred until HttpTrigger fires" in run.logs


def test_slack_webhooks_old_and_new(turnout, web):
    web.answers["/services/T0/hook-token"] = [(200, "ok")]
    url = f"http://{web.address}/services/T0/hook-token"
    turnout.env["AIRFLOW_CONN_SLACK"] = json.dumps({"conn_type": "slackwebhook", "password": url})
    run = turnout.run("""
        from airflow.contrib.operators.slack_webhook_operator import SlackWebhookOperator
        from airflow.hooks.base_hook import BaseHook
        from airflow.providers.slack.notifications.slack_webhook import send_slack_webhook_notification

        notify = send_slack_webhook_notification(slack_webhook_conn_id="slack", text="{{ ti.task_id }} is done")
        with DAG("chat"):
            SlackWebhookOperator(
                task_id="say", http_conn_id="slack", webhook_token=BaseHook.get_connection("slack").password,
                message="Hello from {{ dag.dag_id }}", on_success_callback=notify,
            )
    """)

    assert [json.loads(each.body)["text"] for each in web.requests] == ["Hello from chat", "say is done"], run.logs
