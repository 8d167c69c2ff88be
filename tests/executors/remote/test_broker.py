"""What Celery is told of the broker. tests/services has the real brokers."""

import pytest

from turnout import settings
from turnout.core.errors import UserError
from turnout.executors.remote import broker

OPTION = "AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__"


def test_transport_options_have_the_types_that_airflow_gives_them(monkeypatch):
    settings.made_home().joinpath("airflow.cfg").write_text(
        "[celery]\nbroker_url = sentinel://one;sentinel://two\n[celery_broker_transport_options]\n"
        "master_name = $TEAM\nsocket_timeout = 30.0\nretry_on_timeout = False\nvisibility_timeout = 60\n"
        "priority_steps = [0, 9]\nglobal_keyprefix =\n"
    )
    monkeypatch.setenv("TEAM", "ours")
    monkeypatch.setenv(f"{OPTION}SENTINEL_KWARGS_CMD", """echo '{"password": "hush"}'""")
    assert broker.configuration()["broker_transport_options"] == {
        "master_name": "ours",
        "priority_steps": [0, 9],
        "retry_on_timeout": False,
        "sentinel_kwargs": {"password": "hush", "socket_timeout": 10, "socket_connect_timeout": 10},
        "socket_connect_timeout": 10,
        "socket_timeout": 30.0,
        "visibility_timeout": 60,
    }


@pytest.mark.parametrize(
    ("url", "variables", "cause"),
    [
        ("sentinel://one", {}, "set .* master_name"),
        ("redis://one", {f"{OPTION}SENTINEL_KWARGS": "{'password': 'hush'}"}, "sentinel_kwargs must be JSON"),
        ("rediss://one", {"AIRFLOW__CELERY__SSL_CACERT": "/absent.pem"}, "absent.pem, which .* cannot be read"),
        ("sqs://", {"AIRFLOW__CELERY__SSL_ACTIVE": "True"}, "only Redis and RabbitMQ"),
    ],
)
def test_a_mistake_is_named(monkeypatch, url, variables, cause):
    for name, value in (variables | {"AIRFLOW__CELERY__BROKER_URL": url}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=cause):
        broker.configuration()
