"""Building a virtual environment, with uv or with venv and pip."""

import contextlib
import dataclasses
import fcntl
import hashlib
import json
import os
import shutil
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from turnout import settings
from turnout.interpreters import runtime_folder
from turnout.sdk.exceptions import AirflowConfigException, AirflowException
from turnout.sdk.subprocesses import SubprocessHook


def is_venv_installed() -> bool:
    """It always is, since the standard library's venv is enough."""
    return True


def prepare_virtualenv(
    venv_directory: str,
    python_bin: str | None,
    system_site_packages: bool,
    requirements: Sequence[str] | None = None,
    requirements_file_path: str | None = None,
    pip_install_options: Sequence[str] | None = None,
    index_urls: Sequence[str] | None = None,
) -> str:
    """Builds an environment in the folder, or adds to the one that is there, and gives its interpreter."""
    if requirements is not None and requirements_file_path is not None:
        raise ValueError("Give only one of requirements and requirements_file_path.")
    listed = [f"-r {os.path.abspath(requirements_file_path)}"] if requirements_file_path else requirements or ()
    wanted = Virtualenv(listed, None, system_site_packages, pip_install_options or (), index_urls)
    wanted.build(Path(venv_directory).absolute(), SubprocessHook(), python_bin)
    return str(_interpreter(Path(venv_directory)))


@dataclasses.dataclass(frozen=True)
class Virtualenv:
    """Describes an environment. `index_urls` of None means the installer's default indexes, and empty means none."""

    requirements: Sequence[str]
    python_version: str | None
    system_site_packages: bool
    pip_install_options: Sequence[str]
    index_urls: Sequence[str] | None

    @contextlib.contextmanager
    def temporary(self, hook: SubprocessHook) -> Iterator[Path]:
        """Gives the interpreter of a new environment, and removes the environment afterwards."""
        with tempfile.TemporaryDirectory(prefix="turnout-venv-", ignore_cleanup_errors=True) as folder:
            self.build(Path(folder), hook)
            yield _interpreter(Path(folder))

    def cached(self, cache: Path, cache_key: object, hook: SubprocessHook) -> Path:
        """Returns a cached environment's interpreter. If several tasks need it at once, only one builds it."""
        identity = json.dumps([dataclasses.asdict(self), cache_key, _our_folders(), sys.version])
        folder = cache / f"venv-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        finished = folder / "finished"
        cache.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if finished.exists() and _interpreter(folder).exists():
                hook.log.info("Using the cached virtual environment %s", folder)
            else:
                # A build that failed or was killed may have left files behind.
                shutil.rmtree(folder, ignore_errors=True)
                self.build(folder, hook)
                finished.touch()
        return _interpreter(folder)

    def build(self, folder: Path, hook: SubprocessHook, python: str | None = None) -> None:
        hook.log.info("Creating a virtual environment in %s", folder)
        uv = _uv()
        if hook.run_command(self._create_command(folder, uv, python)).exit_code:
            raise AirflowException(
                f"A virtual environment of Python {self.python_version or sys.version.split()[0]} could not be "
                "created. The task's log says why; check that this version is installed, with its venv module."
            )
        if self.requirements:
            self._install(folder, uv, hook)
        if self.system_site_packages:
            _share_our_packages(folder)

    def _create_command(self, folder: Path, uv: str | None, python: str | None) -> list[str]:
        options = ["--system-site-packages"] if self.system_site_packages else []
        python = python or (f"python{self.python_version}" if self.python_version else sys.executable)
        if uv:
            return [uv, "venv", "--no-project", "--allow-existing", f"--python={python}", *options, str(folder)]
        if not shutil.which(python):
            raise AirflowException(f"There is no {python} on the PATH. Install it, or change python_version.")
        # pip is left out if it is not needed, since installing it takes seconds.
        return [python, "-m", "venv", *options, *([] if self.requirements else ["--without-pip"]), str(folder)]

    def _install(self, folder: Path, uv: str | None, hook: SubprocessHook) -> None:
        # The requirements go in a file, since an entry may be a whole requirements file with comments and options.
        listing, python = folder / "requirements.txt", _interpreter(folder)
        listing.write_text("\n".join(self.requirements), "utf-8")
        if uv:
            installer = [uv, "pip", "install", f"--python={python}"]
        else:
            installer = [str(python), "-m", "pip", "install", "--disable-pip-version-check"]
        no_index = ["--no-index"] if self.index_urls is not None and not self.index_urls else []
        command = [*installer, *no_index, *self.pip_install_options, "-r", str(listing)]
        if hook.run_command(command, {**os.environ, **self._index_variables()}, cwd=os.getcwd()).exit_code:
            raise AirflowException(
                "The requirements could not be installed. The task's log says why; check their names and versions, "
                "and the package index."
            )

    def _index_variables(self) -> Mapping[str, str]:
        """The URLs go in variables, since they may hold passwords and anyone can read a command line."""
        if not self.index_urls:
            return {}
        first, others = self.index_urls[0], " ".join(self.index_urls[1:])
        extra = {"PIP_EXTRA_INDEX_URL": others, "UV_INDEX": others} if others else {}
        return {"PIP_INDEX_URL": first, "UV_DEFAULT_INDEX": first, **extra}


def _interpreter(folder: Path) -> Path:
    return folder / "bin" / "python"


def _uv() -> str | None:
    """Returns the path of uv, or None if venv and pip are to be used."""
    method = (settings.lookup("standard", "venv_install_method") or "auto").lower()
    if method not in ("auto", "uv", "pip"):
        raise AirflowConfigException(
            f"The setting [standard] venv_install_method is {method!r}, but must be auto, uv or pip."
        )
    found = None if method == "pip" else shutil.which("uv")
    if method == "uv" and not found:
        raise AirflowConfigException("There is no uv on the PATH. Install it, or unset [standard] venv_install_method.")
    return found


def _our_folders() -> list[str]:
    """A team's environment may have real Airflow, which the runtime must hide there too."""
    own, runtime = site.getsitepackages([sys.prefix]), runtime_folder.current()
    return [runtime.first, *own, runtime.last] if runtime else own


def _share_our_packages(folder: Path) -> None:
    """A DAG's author expects the system packages to include the task's environment, which venv leaves out."""
    packages = folder / "lib" / f"python{sys.version_info.major}.{sys.version_info.minor}" / "site-packages"
    # Another version of Python has no such folder, and could not load our compiled packages.
    if packages.is_dir():
        lines = [f"import site; site.addsitedir({ours!a})\n" for ours in _our_folders()]
        (packages / "turnout-environment.pth").write_text("".join(lines))
