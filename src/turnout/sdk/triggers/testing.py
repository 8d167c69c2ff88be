"""Triggers that end at once, for trying out an operator that defers."""

from collections.abc import AsyncIterator
from typing import Any

from turnout.sdk.triggers.base import BaseTrigger, TriggerEvent


class SuccessTrigger(BaseTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.triggers.testing.SuccessTrigger", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent(True)


class FailureTrigger(BaseTrigger):
    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.triggers.testing.FailureTrigger", {}

    def run(self) -> AsyncIterator[TriggerEvent]:
        raise ValueError("FailureTrigger always fails.")
