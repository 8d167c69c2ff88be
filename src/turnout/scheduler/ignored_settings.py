"""The settings that someone has changed and that nothing acts on, and the warning that lists them."""

import ast
import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from turnout import airflow_defaults, interpreters, settings
from turnout.core.errors import UserError, listing
from turnout.scheduler import setting_effects as effects
from turnout.setting_names import Name, current_section, is_sensitive, may_hold_secret, spellings
from turnout.store.db import address

_SUFFIXES = ("_cmd", "_secret")
# Any other value, such as JSON or a URL with a query, may have a secret in it.
_PLAIN_VALUE = re.compile(r"[\w .,:/*+-]{1,120}")
_STOCK_WEB_CONFIG = {
    "basedir = os.path.abspath(os.path.dirname(__file__))",
    "WTF_CSRF_ENABLED = True",
    "WTF_CSRF_TIME_LIMIT = None",
    "AUTH_TYPE = AUTH_DB",
}
_WEB_CONFIG_NAMES = (("fab", "config_file"), ("webserver", "config_file"))
_NO_USE = "has no use for it"


class IgnoredSetting(NamedTuple):
    # As the user wrote them, which may be an old name, or end in _cmd or _secret.
    section: str
    key: str
    # None if it may be a secret.
    value: str | None
    # Completes "Turnout ...". It may go on to say what to do.
    instead: str
    # Whether a DAG would not load, or a task would do something else than in Airflow. If not, it is only a note.
    changes_tasks: bool = False

    @property
    def shown(self) -> str:
        return f"[{self.section}] {self.key}" + ("" if self.value is None else f" = {self.value}")


def find() -> list[IgnoredSetting]:
    """Those of airflow.cfg and the environment, first those that change tasks. It runs no `_cmd` and no user code."""
    found = [each for name, written in _written().items() if (each := _ignored(name, written))]
    return sorted([*found, *_of_web_config()], key=lambda each: (not each.changes_tasks, each.section, each.key))


def warnings(*, foreground: bool) -> Iterator[str]:
    """One warning lists the settings. A run in the foreground is told only of those that change tasks."""
    alike: dict[str, list[str]] = defaultdict(list)
    for each in find():
        if each.changes_tasks or not foreground:
            alike[each.instead].append(each.shown)
    if alike:
        lines = [f"  {', '.join(shown)}: Turnout {sentence(instead)}" for instead, shown in alike.items()]
        yield "\n".join(["These settings have been changed, and Turnout does not act on them:", *lines])
    yield from _of_config_file()


def executors() -> list[str]:
    """Airflow takes a list, whose first is the default, and each may be a class's whole path."""
    return [each.strip().rpartition(".")[2] for each in settings.text("core", "executor").split(",")]


def sentence(text: str) -> str:
    return text if text.endswith("?") else f"{text}."


def _written() -> dict[Name, Name]:
    """By the newest name of each setting that is set: the name that holds, of those that the user wrote."""
    # An environment variable has an underscore for the dot in a section's name.
    sections = {section.replace(".", "_"): section for section in airflow_defaults.sections()}
    written = {}
    for section, key in settings.names():
        section = sections.get(section, section)
        stem = re.sub(r"_(cmd|secret)$", "", key)
        known = spellings(section, stem if is_sensitive(section, stem) else key)
        suffixes = ("", *_SUFFIXES) if is_sensitive(*known[0]) else ("",)
        forms = [(part, name + suffix) for part, name in known for suffix in suffixes]
        in_variables = [form for form in forms if settings.variable(*form) in os.environ]
        given = in_variables + [form for form in forms if form in settings.in_config_file()]
        # An empty secret does not hide its command.
        if given := [form for form in given if len(suffixes) == 1 or settings.unfetched(*form)]:
            written[known[0]] = given[0]
    return written


def _ignored(name: Name, written: Name) -> IgnoredSetting | None:
    value = settings.unfetched(*written).strip()
    is_fetched = written not in spellings(*name)
    if not value or name in _WEB_CONFIG_NAMES or effects.is_as_turnout_is(name, value):
        return None
    if not is_fetched and airflow_defaults.is_stock(*written, value):
        return None
    if not (instead := _instead(name, written, value)):
        return None
    is_shown = not is_fetched and _may_be_shown(name, value)
    return IgnoredSetting(*written, value if is_shown else None, instead, effects.changes_tasks(name))


def _instead(name: Name, written: Name, value: str) -> str | None:
    """None if something acts on the setting."""
    if name == ("database", "sql_alchemy_conn") and address.kind(value) == "sqlite":
        return "takes that file to be Airflow's, and keeps its own in its home"
    if name == ("core", "executor") and len(executors()) > 1:
        return "uses only the first, for every task"
    if effects.has_effect(name) or (name[0] == "openlineage" and _has_openlineage()):
        return None
    if hint := _meant(name):
        return f"has no such setting. Did you mean {hint}?"
    if current_section(written[0]) not in airflow_defaults.sections():
        # The section is a provider's, a source's, or the team's own, which DAG code reads with `conf`.
        return None
    return effects.instead_of(name) or effects.instead_of(written) or _NO_USE


def _has_openlineage() -> bool:
    # A web server need not have the team's interpreter, and then cannot tell.
    with contextlib.suppress(UserError):
        folders = interpreters.search_path(interpreters.default())
        return any(os.path.isdir(f"{folder}/airflow/providers/openlineage") for folder in folders)
    return True


def _meant(name: Name) -> str | None:
    """The setting with an effect that this one is a slip for: in the wrong section of Airflow's, or misspelt."""
    import difflib

    section, key = name
    if airflow_defaults.is_known(*name) or is_sensitive(*name):
        return None
    ours = [(part, each) for part, keys in settings.DEFAULTS.items() for each in keys]
    ours += [pattern.partition(".")[::2] for pattern in effects.ACTED_ON.split()]
    if section in airflow_defaults.sections():
        close = difflib.get_close_matches(key, [each for part, each in ours if part == section], 1, 0.9)
        # Other sections have keys such as `host` and `ssl_cert` in common.
        elsewhere = [(part, key) for part in ("core", "scheduler", "turnout") if (part, key) in ours]
        found = [(section, each) for each in close] or elsewhere
    else:
        parts = difflib.get_close_matches(section, [part for part, each in ours if each == key], 1, 0.85)
        found = [(part, key) for part in parts]
    return "[{}] {}".format(*found[0]) if found else None


def _may_be_shown(name: Name, value: str) -> bool:
    """Nothing tells what the value of an unknown setting is, unless it is a boolean."""
    if is_sensitive(*name) or may_hold_secret(name[1], value) or not _PLAIN_VALUE.fullmatch(value):
        return False
    return airflow_defaults.is_known(*name) or value.lower() in ("true", "false")


def _of_web_config() -> Iterator[IgnoredSetting]:
    """Airflow's web server takes its way of logging in from this file. It is parsed, and never run."""
    named = [(name, path) for name in _WEB_CONFIG_NAMES if (path := settings.lookup(*name))]
    for name, path in named or [(_WEB_CONFIG_NAMES[1], str(settings.airflow_home() / "webserver_config.py"))]:
        try:
            changed = _changes_in(ast.parse(settings.absolute(path).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, SyntaxError, ValueError):
            changed = ["what cannot be read"]
        if changed:
            is_oauth = any(name.startswith(("OAUTH_", "OIDC_")) for name in changed)
            login = effects.OAUTH_LOGIN if is_oauth else effects.LOGIN
            instead = f"does not use that file, which has {listing(changed)}. It {login}"
            yield IgnoredSetting(*name, path, instead)
            return


def _changes_in(module: ast.Module) -> list[str]:
    """Only names, since the values may be secrets."""
    found = []
    for node in module.body:
        is_import = isinstance(node, ast.Import | ast.ImportFrom) and node.names[0].name != "*"
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not (is_import or is_docstring or ast.unparse(node) in _STOCK_WEB_CONFIG):
            target = node.targets[0] if isinstance(node, ast.Assign) else None
            found.append(target.id if isinstance(target, ast.Name) else "code of yours")
    return list(dict.fromkeys(found))


def _of_config_file() -> Iterator[str]:
    file, homes = settings.config_file(), settings.home() / "airflow.cfg"
    if not (named := os.environ.get("AIRFLOW_CONFIG")) or settings.absolute(named) == homes:
        return
    if os.environ.get("TURNOUT_HOME"):
        yield f"AIRFLOW_CONFIG is {named}, but since TURNOUT_HOME is set, Turnout reads {file}."
    elif not file.exists():
        yield f"AIRFLOW_CONFIG is {named}, but there is no such file."
