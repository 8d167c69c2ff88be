"""The version of Airflow whose behaviour Turnout follows, and of Python, for files that look at them."""

import sys

__version__ = "3.3.2"

PY36, PY37, PY38, PY39, PY310, PY311, PY312, PY313 = (sys.version_info >= (3, minor) for minor in range(6, 14))
