"""The EmailOperator of Airflow 2, which needs no provider."""

from collections.abc import Mapping, Sequence
from typing import Any

from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.notify import mail
from turnout.sdk.runtime.context import Context


class EmailOperator(BaseOperator):
    template_fields: Sequence[str] = ("to", "subject", "html_content", "files")
    template_ext: Sequence[str] = (".html",)

    def __init__(
        self,
        *,
        to: mail.Addresses,
        subject: str,
        html_content: str,
        files: Sequence[str] | None = None,
        cc: mail.Addresses | None = None,
        bcc: mail.Addresses | None = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        conn_id: str | None = None,
        custom_headers: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.to = to
        self.subject = subject
        self.html_content = html_content
        self.files = files or []
        self.cc = cc
        self.bcc = bcc
        self.mime_subtype = mime_subtype
        self.mime_charset = mime_charset
        self.conn_id = conn_id
        self.custom_headers = custom_headers

    def execute(self, context: Context) -> None:
        options = ("files", "cc", "bcc", "mime_subtype", "mime_charset", "conn_id", "custom_headers")
        mail.send_email(self.to, self.subject, self.html_content, **{name: getattr(self, name) for name in options})
