"""What the benchmarks share. Each compares things that it measures in turns, so a busy machine skews both alike."""

import argparse
import compileall
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parent.parent
WORKLOADS = ROOT / "benchmarks/workloads"
TURNOUT = str(Path(sys.executable).parent / "turnout")
# Other systems are installed here, and kept for the next time.
PEERS = Path(os.environ.get("BENCHMARK_PEERS", Path(tempfile.gettempdir(), "turnout-peers")))
# Every system gets the releases that Turnout's tasks import.
FRAMES = [f"{name}=={version(name)}" for name in ("pandas", "pyarrow", "requests")]

# The tests know how to start servers.
sys.path.append(str(ROOT / "tests"))


def compile_bytecode() -> None:
    for folder in (ROOT / "src", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)


def run_parts(description: str | None, *parts: Callable[[], None]) -> None:
    """Those that the command line names, or all."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(by_name), help=", ".join(by_name))
    names = parser.parse_args().parts
    compile_bytecode()
    for name in names:
        by_name[name]()


def environment(name: str, *requirements: str) -> Path:
    """Gives the folder of its programs."""
    folder = PEERS / name
    call(dict(os.environ), "uv", "venv", "--no-config", "--allow-existing", "--python", sys.executable, folder)
    call(dict(os.environ), "uv", "pip", "install", "--no-config", "--compile-bytecode", "-p", folder, *requirements)
    return folder / "bin"


@contextmanager
def fresh_home() -> Iterator[dict[str, str]]:
    """The environment for a Turnout or an Airflow with a temporary home."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "dags").mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "TURNOUT"))}
        yield inherited | {"AIRFLOW_HOME": home, "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}


def call(env: dict[str, str], *command: object) -> str:
    done = subprocess.run([str(part) for part in command], env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return done.stdout


def seconds(env: dict[str, str], *command: object) -> float:
    began = time.perf_counter()
    call(env, *command)
    return time.perf_counter() - began


def floor_ms(workload: str = "chain") -> float:
    """For `frames`, the fork has pandas loaded and does the task's work."""
    script = WORKLOADS / ("warm_floor.py" if workload == "frames" else "floor.py")
    return json.loads(call(dict(os.environ), sys.executable, script))["floor_ms"]
