FAILING = """
    from airflow.sdk import Variable

    with DAG("nightly", default_args={"email": "ops@example.com; dev@example.com", "retry_delay": 0}):
        @task(retries=1, **OPTIONS)
        def load():
            raise ValueError(f"<bad> {Variable.get('api_token', 'row')}")

        load()
"""


def failing(turnout, **options):
    return turnout.run(FAILING.replace("OPTIONS", repr(options)))


def body(message):
    return message.get_body().get_content()


def test_the_providers_operator_and_notifier(turnout, mailbox):
    run = turnout.run("""
        from airflow.providers.smtp.notifications.smtp import SmtpNotifier
        from airflow.providers.smtp.operators.smtp import EmailOperator

        with DAG("post"):
            @task(on_failure_callback=SmtpNotifier(to="ops@example.com"))
            def crash():
                raise ValueError

            EmailOperator(task_id="send", to="a@example.com", subject="{{ dag.dag_id }}", html_content="Hi") >> crash()
    """)

    sent, alert = mailbox.messages
    assert (sent["Subject"], sent.recipients) == ("post", ["a@example.com"]), run.logs
    assert "crash" in alert["Subject"]
    assert run.json["run_id"] in body(alert)


def test_a_retry_and_a_failure_are_mailed_without_secrets(turnout, mailbox):
    turnout.env["AIRFLOW_VAR_API_TOKEN"] = "hunter-two"
    failing(turnout)

    retry, failure = mailbox.messages
    assert retry["Subject"] == "nightly.load failed and will be tried again"
    assert failure["Subject"] == "nightly.load failed"
    assert failure.recipients == ["ops@example.com", "dev@example.com"]
    assert "ValueError: &lt;bad&gt; ***" in body(failure)
    assert "2 of 2" in body(failure)


def test_switches_on_the_task_win_over_the_settings(turnout, mailbox):
    turnout.set("email", "default_email_on_retry", False)
    turnout.set("email", "default_email_on_failure", False)
    failing(turnout, email_on_failure=True)

    assert [message["Subject"] for message in mailbox.messages] == ["nightly.load failed"]


def test_a_task_that_is_killed_is_mailed_about(turnout, mailbox):
    turnout.run("""
        with DAG("nightly"):
            @task(email=["ops@example.com"])
            def load():
                os.kill(os.getpid(), signal.SIGKILL)

            load()
    """)

    (message,) = mailbox.messages
    assert "SIGKILL" in body(message)


def test_templates_and_a_broken_one(turnout, mailbox):
    turnout.set("email", "subject_template", turnout.write("Try {{ try_number }} of {{ ti.task_id }}\n", "s", ""))
    turnout.set("email", "html_content_template", turnout.write("{{ no_such_name }}", "b", ""))
    run = failing(turnout, email_on_retry=False)

    (message,) = mailbox.messages
    assert message["Subject"] == "Try 2 of load"
    assert "ValueError" in body(message)
    assert "html_content_template cannot be rendered" in run.logs


def test_without_a_server_the_log_says_what_to_set(turnout):
    run = failing(turnout)

    assert "No e-mail was sent. There is no mail server. Set [smtp] smtp_host" in run.logs
    assert "ValueError" in run.reasons["load"]


def test_airflow_2s_operator_and_settings(turnout, mailbox):
    del turnout.env["AIRFLOW_CONN_SMTP_DEFAULT"]
    server = {"host": "127.0.0.1", "port": mailbox.port, "starttls": False}
    for key, value in (server | {"user": "postie", "password": "stamp-password"}).items():
        turnout.set("smtp", f"smtp_{key}", value)
    (turnout.folder / "report.csv").write_bytes(b"a,b\n")
    run = turnout.run("""
        from airflow.operators.email import EmailOperator

        with DAG("post"):
            EmailOperator(
                task_id="send", to='"Ng, Al" <al@example.com>', cc=["c@example.com"], bcc="b@example.com",
                subject="Grüße", html_content="<b>{{ dag.dag_id }} ✓</b>", files=[f"{HERE}/report.csv"],
            )
    """)

    (message,) = mailbox.messages
    (attachment,) = message.iter_attachments()
    assert (message["Subject"], body(message).strip()) == ("Grüße", "<b>post ✓</b>"), run.logs
    assert message.recipients == ["al@example.com", "c@example.com", "b@example.com"]
    assert "b@example.com" not in message.as_string()
    assert (attachment.get_filename(), attachment.get_content()) == ("report.csv", "a,b\n")


def test_a_message_that_a_task_has_built_is_sent(turnout, mailbox):
    turnout.run("""
        from email.mime.text import MIMEText
        from airflow.utils.email import send_mime_email

        with DAG("post"):
            task(lambda: send_mime_email("me@example.com", ["a@example.com"], MIMEText("Hi")), task_id="send")()
    """)

    [sent] = mailbox.messages
    assert (sent.recipients, body(sent).strip()) == (["a@example.com"], "Hi")
