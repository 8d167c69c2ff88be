"""Where a deployment's cluster policies and plugins may be. Nothing here imports them."""

import functools
import os
import re
import sys
from pathlib import Path

from turnout import dag_folder, settings
from turnout.core.records import DagFile, Stamp

LOCAL_SETTINGS = "airflow_local_settings"
POLICY_GROUP, PLUGIN_GROUP = "airflow.policy", "airflow.plugins"


def plugins_folder() -> Path:
    return settings.path("core", "plugins_folder")


def config_folders() -> list[Path]:
    """A team that tries Turnout in a home of its own still has its policies in Airflow's."""
    return [home / "config" for home in dict.fromkeys([settings.home(), settings.airflow_home()])]


def extend_path(*dag_folders: str) -> None:
    """Lets user code import from the DAG, config and plugins folders."""
    folders = [*dag_folders, *map(str, config_folders()), str(plugins_folder())]
    # They go last, so that a DAG file called calendar.py does not hide Python's module.
    sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]


def local_settings_stamps() -> tuple[Stamp, ...]:
    """Of the places where one may appear, so that making it counts as a change to every DAG file."""
    folders = [*config_folders(), plugins_folder(), settings.path("core", "dags_folder")]
    return tuple(dag_folder.stamp(f"{folder}/{LOCAL_SETTINGS}.py") for folder in folders)


def plugin_files() -> list[Path]:
    return [path for path in dag_folder.python_files(plugins_folder()) if path.stem != LOCAL_SETTINGS]


def has_plugins() -> bool:
    return bool(plugin_files()) or has_entry_points(PLUGIN_GROUP)


def all_plugins() -> DagFile:
    """What a host is given in place of a DAG file, to import the plugins."""
    return DagFile(str(plugins_folder()), "", str(settings.path("core", "dags_folder")))


def has_entry_points(group: str) -> bool:
    """To import importlib.metadata and ask it would take longer than most DAG files do."""
    return any(group in _groups(dag_folder.stamp(str(folder) or ".")) for folder in sys.path)


@functools.cache
def _groups(folder: Stamp) -> frozenset[str]:
    """Installing a package changes the folder's stamp."""
    try:
        names = [name for name in os.listdir(folder.path) if name.endswith((".dist-info", ".egg-info"))]
        files = filter(os.path.exists, (f"{folder.path}/{name}/entry_points.txt" for name in names))
        text = "\n".join(Path(file).read_text(errors="replace") for file in files)
    except OSError:
        return frozenset()
    return frozenset(re.findall(r"^\[(.+)\]", text, re.MULTILINE))
