"""Formats errors for users, with the frames of their own code and none of Turnout's."""

import linecache
import os
import sysconfig
import traceback

from turnout.core.graph import Location
from turnout.sdk.definition import pinned_code
from turnout.sdk.definition.scope import OUR_FOLDER, DefinitionError
from turnout.secrets.masking import masked

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_IMPORTLIB = os.path.join(sysconfig.get_path("stdlib"), "importlib", "")


def _is_shown(frame: traceback.FrameSummary) -> bool:
    return not frame.filename.startswith((OUR_FOLDER, "<frozen ", _IMPORTLIB))


def _trimmed(error: BaseException) -> traceback.TracebackException:
    whole = traceback.TracebackException.from_exception(error, lookup_lines=False)
    parts = [whole]
    for part in parts:
        part.stack[:] = filter(_is_shown, part.stack)
        parts += filter(None, [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())])
    return whole


def formatted(error: BaseException) -> str:
    return masked("".join(_trimmed(error).format()).rstrip())


def is_users(file: str) -> bool:
    return not file.startswith((OUR_FOLDER, "<", *_LIBRARIES)) and "/site-packages/" not in file


def origin(error: BaseException) -> Location | None:
    """Returns the last line of the user's own code that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return Location(error.filename, error.lineno)
    lines = [Location(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = (Location(pinned_code.as_on_record(each.file), each.line) for each in reversed(lines) if is_users(each.file))
    return next(own, None)


def message(error: BaseException, longest: int = 2000) -> str:
    """Returns the error's message, masked, shortened and safe to store. It never raises."""
    try:
        text = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:
        text = "(its message cannot be shown)"
    text = masked(str(text)).encode(errors="backslashreplace").decode()
    return text if len(text) <= longest else f"{text[:longest]}..."


def import_failure(error: BaseException, path: str) -> str:
    """Formats an import error: `file:line: what is wrong`, then the source lines that led there, then the causes."""
    parts = [_described(error, path)]
    error = error.error if isinstance(error, DefinitionError) else error
    seen = [error]
    while (cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__)) is not None:
        if any(cause is each for each in seen):
            break
        # A cause that was raised and caught inside Turnout adds nothing to the error that replaced it.
        if any(map(_is_shown, traceback.extract_tb(cause.__traceback__))) or cause.__traceback__ is None:
            parts.append(f"{'Caused by' if error.__cause__ else 'While handling'} {_described(cause, None)}")
        seen.append(error := cause)
    return "\n".join(parts)


def violations(errors: list[DefinitionError], path: str) -> str | None:
    return "\n".join(import_failure(each, path) for each in errors) or None


def _described(error: BaseException, path: str | None) -> str:
    where = origin(error)
    if isinstance(error, DefinitionError):
        where, error = error.where, error.error
    place = f"{where.file}:{where.line}" if where else path
    headline = ": ".join(filter(None, [place, type(error).__name__, message(error)]))
    frames = _trimmed(error).stack
    if isinstance(error, SyntaxError):
        source = "".join(traceback.format_exception_only(error)[1:-1])
    elif len(frames) > 1 or not where:
        source = "".join(frames.format())
    else:
        source = f"    {linecache.getline(where.file, where.line).strip()}"
    return "\n".join([f"{headline}\n{masked(source)}".rstrip(), *map(masked, getattr(error, "__notes__", ()))])
