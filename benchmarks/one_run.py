"""A whole small run from the command line: `turnout run` beside Airflow's `dags test`, both on SQLite."""

import argparse
import shutil
import statistics
from pathlib import Path

from common import ROOT, TURNOUT, call, compile_bytecode, fresh_home, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("airflow", help="Airflow's own `airflow` command, installed in another environment")
    parser.add_argument("--file", type=Path, default=ROOT / "examples/shipping.py")
    parser.add_argument("--dag", default="shipping")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    compile_bytecode()
    with fresh_home() as ours, fresh_home() as theirs:
        shutil.copy(args.file, Path(theirs["AIRFLOW_HOME"], "dags"))
        call(theirs, args.airflow, "db", "migrate")
        # The first round is left out: it makes our database, and fills the caches of both.
        _, *rounds = [
            (seconds(ours, TURNOUT, "run", args.file), seconds(theirs, args.airflow, "dags", "test", args.dag))
            for _ in range(args.rounds + 1)
        ]
    turnout, airflow = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"turnout run {turnout:.2f} s, airflow dags test {airflow:.2f} s: {turnout / airflow:.3f} of Airflow's time")


if __name__ == "__main__":
    main()
