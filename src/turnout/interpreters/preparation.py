"""Making the runtime folder for a team's interpreter. Only the server does this."""

import hashlib
import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from turnout import settings
from turnout.core.errors import UserError
from turnout.interpreters import probe
from turnout.interpreters.installed import InstalledPackages, package_folders
from turnout.interpreters.runtime_folder import ABOUT, OF_SERVER, PACKAGE, RuntimeFolder

_HERE = Path(__file__).parent
# The modules of ours that are beside the package.
_TOP_LEVEL = ("airflow.py", "turnout_dags.py")

_prepared: dict[tuple[str, Path], tuple[RuntimeFolder, InstalledPackages]] = {}


def prepared(interpreter: str, locations: dict[str, str]) -> RuntimeFolder:
    key = interpreter, settings.home()
    folder, installed = _prepared.get(key, (None, None))
    if not folder or not installed or installed.have_changed() or not all(map(os.path.exists, (folder.path, key[0]))):
        folder, _ = _prepared[key] = _prepare(interpreter, locations)
    return folder


def _prepare(interpreter: str, locations: dict[str, str]) -> tuple[RuntimeFolder, InstalledPackages]:
    """A folder is named by all that it depends on, and never changes, so running tasks can go on using an old one."""
    python, parent = probe.examine(interpreter), settings.made_home() / "runtime"
    if os.pathsep in str(parent):
        raise UserError(f"The home {parent.parent} cannot be put on PYTHONPATH, since it has a colon in its path.")
    installed = InstalledPackages(package_folders([*python.path, *sys.path]))
    folder = RuntimeFolder(
        path="",
        interpreter=interpreter,
        executable=python.executable,
        venv=python.prefix if python.is_venv else None,
        search_path=python.path,
        watched=list(installed.folders),
        bytecode=str(parent / "bytecode"),
        server=sys.executable,
        server_variables={name: os.environ[name] for name in OF_SERVER if name in os.environ},
        locations=locations,
    )
    own_code = [PACKAGE, *(each.stat().st_mtime_ns for each in sorted(_HERE.glob("*.py")))]
    # After a move, the DAG files, the plugins and what they import are still Airflow's, and may be anywhere.
    untouched = [os.sep] if settings.text("turnout", "airflow_home") else [python.prefix, *package_folders(python.path)]
    digest = hashlib.sha256(json.dumps([folder, python, installed.listing, own_code, untouched]).encode()).hexdigest()
    folder = folder._replace(path=str(parent / digest[:12]))
    try:
        if not os.path.exists(folder.path):
            _make(folder, python, tuple(os.path.join(each, "") for each in untouched))
    except OSError as error:
        raise UserError(f"{parent} cannot be written to, which {interpreter} needs: {error.strerror}.") from None
    return folder, installed


def _make(folder: RuntimeFolder, python: probe.Python, untouched: tuple[str, ...]) -> None:
    from turnout.interpreters import libraries

    supplied = libraries.supply(python)
    runtime = [Path(PACKAGE), *filter(Path.exists, (Path(PACKAGE).with_name(name) for name in _TOP_LEVEL))]
    Path(folder.path).parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=Path(folder.path).parent) as scratch:
        draft = Path(scratch, "draft")
        for part in ("first", "site-packages", "site", "bin"):
            (draft / part).mkdir(parents=True)
        for part, targets in (("first", [*runtime, *supplied.first]), ("site-packages", supplied.last)):
            for name, target in {target.name: target for target in targets}.items():
                _link(draft / part / name, target)
        call = f"start{(folder.path, python.prefix, tuple(python.version[:2]), folder.bytecode, untouched)!a}"
        (draft / "site/sitecustomize.py").write_text(f"{(_HERE / 'site_hook.py').read_text()}\n\n{call}\n")
        for name, lines in _commands(folder, python).items():
            (draft / "bin" / name).write_bytes(os.fsencode("\n".join(["#!/bin/sh", *lines, ""])))
            (draft / "bin" / name).chmod(0o755)
        (draft / ABOUT).write_text(json.dumps(folder._asdict(), indent=2))
        try:
            draft.rename(folder.path)
        except OSError:
            # Another process may have just made the same folder.
            if not os.path.exists(folder.path):
                raise


def _link(link: Path, target: Path) -> None:
    if target.suffix != ".dist-info":
        return link.symlink_to(target)
    # Given the list of files too, a task's pip could follow the links, and uninstall the server's copy.
    link.mkdir()
    for name in ("METADATA", "entry_points.txt"):
        if (target / name).exists():
            shutil.copy(target / name, link)
    return None


def _commands(folder: RuntimeFolder, python: probe.Python) -> dict[str, list[str]]:
    """The lines of each script. They work even if a task has replaced PYTHONPATH, or has dropped our variables."""
    site, bytecode = shlex.quote(f"{folder.path}/site"), shlex.quote(folder.bytecode)
    home = f'[ -n "$TURNOUT_HOME$AIRFLOW_HOME" ] || {_export(folder.locations)}'
    team = [
        home,
        f'case "$PYTHONPATH" in {site}|{site}:*) ;; *) export PYTHONPATH={site}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac',
        f'[ -n "$PYTHONPYCACHEPREFIX" ] || export PYTHONPYCACHEPREFIX={bytecode}',
        f'exec {shlex.quote(folder.executable)} "$@"',
    ]
    server = [
        home,
        f"unset {' '.join(OF_SERVER)}",
        _export(folder.server_variables),
        f'exec {shlex.quote(folder.server)} -P -m turnout "$@"',
    ]
    pythons = ("python", "python3", "python{}.{}".format(*python.version))
    return {**dict.fromkeys(pythons, team), "airflow": server, "turnout": server}


def _export(variables: dict[str, str]) -> str:
    return shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())]) if variables else ""
