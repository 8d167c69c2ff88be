"""What `migrate plan` finds. A finding is made once, and names everything that it holds for."""

from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    IMPORT_ERROR = "import-error"
    PLUGIN_ERROR = "plugin-error"
    MISSING_DAG = "missing-dag"
    DIFFERENT_GRAPH = "different-graph"
    DIFFERENT_NEXT_RUN = "different-next-run"
    UNAVAILABLE_NAME = "unavailable-name"
    BAD_BRANCH_TARGET = "bad-branch-target"
    IMPERSONATION = "impersonation"
    IGNORED_SETTING = "ignored-setting"
    IGNORED_ARGUMENT = "ignored-argument"
    UNUSED_PLUGIN_PART = "unused-plugin-part"
    SETTING_NOT_COPIED = "setting-not-copied"
    LEFT_BEHIND = "left-behind"
    FAILS_IN_AIRFLOW = "fails-in-airflow"
    NOT_COMPARED = "not-compared"


@dataclass
class Finding:
    kind: Kind
    # If not, DAGs run as they did, and something around them changes or could not be checked.
    breaks: bool
    message: str
    advice: str
    # Of DAGs, files, plugins or entries.
    names: list[str] = field(default_factory=list)


class Findings:
    def __init__(self) -> None:
        self._names: dict[tuple[Kind, bool, str, str], dict[str, None]] = {}

    def add(self, kind: Kind, message: str, advice: str, *names: str, breaks: bool = False) -> None:
        self._names.setdefault((kind, breaks, message, advice), {}).update(dict.fromkeys(names))

    def in_order(self) -> list[Finding]:
        """What breaks comes first, and within a kind, what has the most names."""
        found = [Finding(*key, sorted(names)) for key, names in self._names.items()]
        return sorted(found, key=lambda it: (not it.breaks, list(Kind).index(it.kind), -len(it.names), it.message))
