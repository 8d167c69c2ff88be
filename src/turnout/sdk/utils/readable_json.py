"""JSON for people to read, which older providers log and return. It cannot be decoded to the original types."""

import json
from datetime import date, datetime
from decimal import Decimal

from turnout.sdk import dates


class WebEncoder(json.JSONEncoder):
    def default(self, o: object) -> object:
        match o:
            case datetime() if dates.is_naive(o):
                return dates.make_aware(o).astimezone(dates.utc).isoformat()
            case date():
                return o.isoformat()
            case Decimal():
                return int(o) if o.is_finite() and o == o.to_integral() else float(o)
            case bytes():
                return o.decode(errors="backslashreplace")
            case set() | frozenset():
                return list(o)
        return repr(o)
