"""A person's answer, in the form in which an operator's `execute_complete` receives it."""

import time
from typing import Any

from turnout.core.approvals.questions import Answer, Question
from turnout.core.records import date_of
from turnout.sdk.exceptions import AirflowFailException
from turnout.sdk.runtime.serialization import decode
from turnout.secrets import masked_values


def event_of(answer: Answer | None) -> dict[str, Any]:
    """None stands for a timeout with no default."""
    if not answer:
        return {
            "error": "Nobody answered within the response_timeout, and there is no default.",
            "error_type": "timeout",
        }
    params = {name: decode(each) for name, each in answer.params.items()}
    masked_values.mask_from_now(params)
    return {
        "chosen_options": list(answer.chosen),
        "params_input": params,
        "responded_at": date_of(answer.at),
        "responded_by_user": None if answer.user is None else {"id": answer.user, "name": answer.user},
        "timedout": answer.user is None,
    }


def without_a_person(question: Question, *, times_out: bool, advice: str) -> Answer | None:
    """For a test, in which nobody can answer. A timeout passes at once."""
    if not times_out:
        raise AirflowFailException(f"The task asks {question.subject!r}, and nobody can answer it here. {advice}")
    return question.default_answer(time.time())
