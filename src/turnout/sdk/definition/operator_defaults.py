"""The defaults of an operator's arguments, under the names that subclasses import."""

from datetime import timedelta

from turnout import settings
from turnout.core.rules import TriggerRule
from turnout.sdk.definition.arguments import PASSIVE

DEFAULT_OWNER = settings.text("operators", "default_owner")
DEFAULT_POOL_NAME = PASSIVE["pool"]
DEFAULT_POOL_SLOTS = PASSIVE["pool_slots"]
DEFAULT_PRIORITY_WEIGHT = PASSIVE["priority_weight"]
DEFAULT_QUEUE = PASSIVE["queue"]
DEFAULT_RETRIES = settings.integer("core", "default_task_retries")
DEFAULT_RETRY_DELAY = timedelta(seconds=settings.number("core", "default_task_retry_delay"))
DEFAULT_TRIGGER_RULE = TriggerRule.ALL_SUCCESS
DEFAULT_WEIGHT_RULE = PASSIVE["weight_rule"]
