"""`self.log` for operators, hooks and triggers, and a formatter for users' own log handlers."""

import logging
import re

from turnout.sdk.utils.derived import derived


class LoggingMixin:
    _logger_family = ""
    _logger_name: str | None = None

    def __init__(self, context: object = None) -> None:
        pass

    @classmethod
    def logger(cls) -> logging.Logger:
        return logging.getLogger("airflow.task")

    @derived
    def log(self) -> logging.Logger:
        if self._logger_name is not None:
            return logging.getLogger(".".join(filter(None, ["airflow.task", self._logger_family, self._logger_name])))
        # This does not call self.logger(), since operators often set an attribute of that name.
        return LoggingMixin.logger()


class CustomTTYColoredFormatter(logging.Formatter):
    """Accepts a format with colours, such as %(blue)s, and leaves them out, as Airflow does in a task's log file."""

    def __init__(self, fmt: str | None = None, datefmt: str | None = None, **colours: object) -> None:
        names = re.findall(r"%\((\w+)\)s", fmt or "")
        super().__init__(fmt, datefmt, defaults=dict.fromkeys(names, ""))
