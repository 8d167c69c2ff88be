"""The webhook operator of Airflow 1.10, which took an HTTP connection and a token."""

import inspect
from typing import Any

from airflow.providers.slack.operators import slack_webhook

from turnout.sdk.exceptions import AirflowException
from turnout.secrets import masking


class SlackWebhookOperator(slack_webhook.SlackWebhookOperator):
    def __init__(self, *, http_conn_id: str | None = None, webhook_token: str | None = None, **kwargs: Any) -> None:
        masking.mask_secret(webhook_token)
        if not http_conn_id and "slack_webhook_conn_id" not in kwargs:
            raise AirflowException(
                "Slack's provider takes the webhook only from a connection. Make one whose password is the "
                "webhook's URL, and name it in http_conn_id."
            )
        # Files that pass a token read it from this connection's password, which is where the hook looks for it.
        super().__init__(**{"slack_webhook_conn_id": http_conn_id} | kwargs)
        self._webhook_token = webhook_token

    def execute(self, context: Any) -> Any:
        if self._webhook_token and self._webhook_token != self.hook.get_connection(self.slack_webhook_conn_id).password:
            raise AirflowException(
                f"Slack's provider takes no webhook_token. Make it the password of {self.slack_webhook_conn_id}."
            )
        return super().execute(context)


# Before 8.0, the provider's own operator takes those.
if "webhook_token" in inspect.signature(slack_webhook.SlackWebhookOperator.__init__).parameters:
    SlackWebhookOperator = slack_webhook.SlackWebhookOperator  # type: ignore[misc]
