"""Whether a failed try is followed by another, and how long after."""

import random

from turnout.core.events import Failed
from turnout.core.graph import Retry


def will_retry(outcome: Failed, try_number: int, max_tries: int) -> bool:
    return outcome.may_retry and try_number <= max_tries


def retry_delay(retry: Retry, failed_try: int, seed: str) -> float:
    """With backoff the delay is spread over up to twice its length, so tasks that failed together retry apart."""
    if retry.backoff <= 1:
        return retry.delay
    try:
        delay = max(retry.delay * retry.backoff ** (failed_try - 1), 1.0)
    except OverflowError:
        return retry.max_delay
    return min(delay * random.Random(f"{seed}#{failed_try}").uniform(1, 2), retry.max_delay)
