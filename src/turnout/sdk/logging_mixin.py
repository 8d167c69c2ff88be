"""`self.log`, for operators, hooks and triggers."""

import logging


class LoggingMixin:
    def __init__(self, context: object = None) -> None:
        pass

    @classmethod
    def logger(cls) -> logging.Logger:
        return logging.getLogger("airflow.task")

    @property
    def log(self) -> logging.Logger:
        # Not by way of logger(), since operators often set an attribute of that name.
        return LoggingMixin.logger()
