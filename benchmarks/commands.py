"""Whole commands beside Airflow's, both on SQLite: running a small DAG, and listing DAGs."""

import argparse
import shutil
import statistics
from pathlib import Path

from common import ROOT, TURNOUT, call, compile_bytecode, environment, fresh_home, seconds
from sites import AIRFLOW


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, default=ROOT / "examples/shipping.py")
    parser.add_argument("--dag", default="shipping")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    compile_bytecode()
    airflow = environment("airflow", *AIRFLOW) / "airflow"
    with fresh_home() as ours, fresh_home() as theirs:
        for env in (ours, theirs):
            shutil.copy(args.file, Path(env["AIRFLOW_HOME"], "dags"))
        call(theirs, airflow, "db", "migrate")
        for own, other in [(["run", args.file], ["dags", "test", args.dag]), (["dags", "list"], ["dags", "list"])]:
            # The first round is left out: it makes our database, and fills the caches of both.
            _, *rounds = [
                (seconds(ours, TURNOUT, *own), seconds(theirs, airflow, *other)) for _ in range(args.rounds + 1)
            ]
            fast, slow = (statistics.median(column) for column in zip(*rounds, strict=True))
            print(f"{' '.join(other[:2])}: Turnout {fast:.2f} s, Airflow {slow:.2f} s: {slow / fast:.1f} times as fast")


if __name__ == "__main__":
    main()
