"""The signature of a user's function."""

import functools
import inspect
import sys

__all__ = ["signature"]

if sys.version_info >= (3, 14):
    import annotationlib

    # From this version on, an annotation may use a name that is imported only for type checkers.
    signature = functools.partial(inspect.signature, annotation_format=annotationlib.Format.FORWARDREF)
else:
    signature = inspect.signature
