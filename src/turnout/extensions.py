"""Finds a deployment's cluster policies and plugins, without importing them."""

import contextlib
import functools
import os
import re
import sys
from pathlib import Path

from turnout import dag_archives, dag_folder, interpreters, settings
from turnout.core.errors import UserError
from turnout.core.records import DagFile, Stamp

LOCAL_SETTINGS = "airflow_local_settings"
POLICY_GROUP, PLUGIN_GROUP = "airflow.policy", "airflow.plugins"
# The parts of plugins that tries need, by what a file that has one must mention.
LISTENERS, LINKS = b"listeners", b"operator_extra_links"


def plugins_folder() -> Path:
    return settings.path("core", "plugins_folder")


def config_folders() -> list[Path]:
    """Includes Airflow's home, since a team that tries Turnout in a separate home still keeps its policies there."""
    return [home / "config" for home in dict.fromkeys([settings.home(), settings.airflow_home()])]


def extend_path(*dag_folders: str) -> None:
    """Lets user code import from the DAG, config and plugins folders."""
    folders = [*dag_folders, *map(str, config_folders()), str(plugins_folder())]
    # As in Airflow, the libraries that a zip file brings take the place of installed ones.
    sys.path[:0] = [each for each in dag_folders if each not in sys.path and dag_archives.archive_of(f"{each}/_")]
    # Folders go last, so that a DAG file called calendar.py does not hide Python's module.
    sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]


def local_settings_stamps(root: str | None = None) -> tuple[Stamp, ...]:
    """Stamps each place where airflow_local_settings.py may be, so that creating it changes every DAG file."""
    folders = [*config_folders(), plugins_folder(), root or settings.path("core", "dags_folder")]
    return tuple(dag_folder.stamp(f"{folder}/{LOCAL_SETTINGS}.py") for folder in folders)


def plugin_files() -> list[Path]:
    return [path for path in dag_folder.python_files(plugins_folder()) if path.stem != LOCAL_SETTINGS]


def files_that_mention(part: bytes) -> list[str]:
    """The plugin files that may have this part, relative to their folder."""

    def mentions(path: Path) -> bool:
        with contextlib.suppress(OSError):
            return part in (text := path.read_bytes()) and b"Plugin" in text
        return False

    return [str(path.relative_to(plugins_folder())) for path in plugin_files() if mentions(path)]


def may_have(part: bytes) -> bool:
    # dag.test() runs in its script's interpreter, and so works even if the one that is named does not.
    with contextlib.suppress(UserError):
        return bool(files_that_mention(part)) or _has_installed_plugins()
    return False


def _has_installed_plugins() -> bool:
    return has_entry_points(PLUGIN_GROUP, interpreters.search_path(interpreters.default()))


def has_plugins() -> bool:
    return bool(plugin_files() or dag_folder.refused_ignore_files(plugins_folder())) or _has_installed_plugins()


def all_plugins() -> DagFile:
    """Returns what a DAG process is given in place of a DAG file, to make it import the plugins."""
    return DagFile(str(plugins_folder()), "", str(settings.path("core", "dags_folder")))


def has_entry_points(group: str, path: list[str] | None = None) -> bool:
    """This reads the files itself, since importing importlib.metadata takes longer than most DAG files do."""
    return any(group in _groups(dag_folder.stamp(str(folder) or ".")) for folder in path or sys.path)


@functools.cache
def _groups(folder: Stamp) -> frozenset[str]:
    """The cache is keyed by the folder's stamp, which changes when a package is installed."""
    try:
        names = [name for name in os.listdir(folder.path) if name.endswith((".dist-info", ".egg-info"))]
        files = filter(os.path.exists, (f"{folder.path}/{name}/entry_points.txt" for name in names))
        text = "\n".join(Path(file).read_text(errors="replace") for file in files)
    except OSError:
        return frozenset()
    return frozenset(re.findall(r"^\[(.+)\]", text, re.MULTILINE))
