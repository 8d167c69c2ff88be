"""The limits on the keys and values of XComs, which also hold for whatever else a task stores."""

from functools import cache

from turnout import settings
from turnout.sdk.runtime.serialization import encode

# This is Airflow's limit. PostgreSQL could not index a much longer key.
_LONGEST_KEY = 512


@cache
def max_bytes() -> int:
    return settings.integer("turnout", "max_xcom_bytes")


def stored_form(value: object) -> str:
    return checked_size(encode(value))


def checked_size(stored: str) -> str:
    if len(stored) > (limit := max_bytes()):
        raise ValueError(
            f"This value takes {len(stored):,} bytes, and the limit for one XCom is {limit:,}. Write it to a file or "
            "a table and pass on where it is, or raise [turnout] max_xcom_bytes."
        )
    return stored


def checked_key(key: object) -> str:
    if len(text := str(key)) > _LONGEST_KEY:
        raise ValueError(f"An XCom's key may have {_LONGEST_KEY} characters, and this one has {len(text)}.")
    if "\0" in text:
        raise ValueError(f"The XCom key {key!r} holds a NUL, which a database cannot store.")
    return text
