"""The password hashes of users who were imported from Airflow. They have the form METHOD$SALT$HASH."""

import hashlib
import hmac
import re

_HASH = re.compile(r"(pbkdf2:sha(?:1|256|512):\d{1,8}|scrypt:\d{1,6}:\d{1,2}:\d{1,2})\$([^$]+)\$([0-9a-f]+)")
_MOST_SCRYPT_BYTES = 2**30


def is_hash(text: str) -> bool:
    return _HASH.fullmatch(text) is not None


def matches(stored: str, password: str) -> bool:
    method, salt, expected = stored.split("$")
    name, *costs = method.split(":")
    typed = password.encode(errors="replace")
    if name == "pbkdf2":
        found = hashlib.pbkdf2_hmac(costs[0], typed, salt.encode(), int(costs[1]))
    else:
        n, r, p = map(int, costs)
        found = hashlib.scrypt(typed, salt=salt.encode(), n=n, r=r, p=p, maxmem=_MOST_SCRYPT_BYTES)
    return hmac.compare_digest(found.hex(), expected)
