"""The e-mail about a try that failed, and what other alerts by e-mail share with it."""

import html
import logging
from collections.abc import Mapping

from turnout import settings
from turnout.core.states import TaskState
from turnout.sdk.notify import mail
from turnout.sdk.runtime import tracebacks
from turnout.sdk.runtime.context import Context
from turnout.secrets.masking import masked

log = logging.getLogger("airflow.task")


def send(context: Context) -> None:
    ti, error = context["ti"], context.get("exception")
    cause = f"{type(error).__name__}: {tracebacks.message(error)}" if error else "unknown"
    context = context.copy()
    context.update(
        exception_html=html.escape(cause).replace("\n", "<br>"), why_html=preformatted(context.get("why", cause))
    )
    context.update(try_number=ti.try_number, max_tries=ti.max_tries)
    ending = "failed and will be tried again" if ti.record.state is TaskState.UP_FOR_RETRY else "failed"
    facts = {
        "Run": html.escape(ti.run_id),
        "Try": f"{ti.try_number} of {ti.max_tries + 1}",
        "Cause": context["exception_html"],
        "Why": context["why_html"],
        "Log": html.escape(ti.log_url),
        "Host": html.escape(ti.hostname),
    }
    subject = _from_template("subject_template", context) or f"{ti.dag_id}.{ti.record.key} {ending}"
    deliver(ti.task.email, subject, _from_template("html_content_template", context) or listed(facts))


def preformatted(text: str) -> str:
    """It is masked first, since a secret may not be found once it is escaped."""
    return f"<pre>{html.escape(masked(text))}</pre>"


def listed(facts: Mapping[str, str]) -> str:
    return "<br>\n".join(map(": ".join, facts.items()))


def deliver(to: mail.Addresses, subject: str, body: str) -> None:
    try:
        mail.send_email(to, masked(subject), masked(body))
    except mail.NoMailServer as missing:
        log.warning("No e-mail was sent. %s", missing)


def _from_template(setting: str, context: Context) -> str | None:
    if not settings.text("email", setting):
        return None
    # A mistake in the template must not stop the alert from being sent.
    try:
        source = settings.path("email", setting).read_text("utf-8-sig")
        return str(context["task"].get_template_env().from_string(source).render(context))
    except Exception:
        log.exception("[email] %s cannot be rendered, so the standard text is sent.", setting)
        return None
