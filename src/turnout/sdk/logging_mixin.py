"""`self.log`, for operators, hooks and triggers."""

import logging


class LoggingMixin:
    _logger_family = ""
    _logger_name: str | None = None

    def __init__(self, context: object = None) -> None:
        pass

    @classmethod
    def logger(cls) -> logging.Logger:
        return logging.getLogger("airflow.task")

    @property
    def log(self) -> logging.Logger:
        if self._logger_name is not None:
            return logging.getLogger(".".join(filter(None, ["airflow.task", self._logger_family, self._logger_name])))
        # Not by way of logger(), since operators often set an attribute of that name.
        return LoggingMixin.logger()
