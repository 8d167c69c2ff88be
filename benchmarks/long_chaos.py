"""The tests' chaos, for longer and with any seed."""

import argparse
import random
import tempfile
from contextlib import closing
from pathlib import Path

from common import compile_bytecode

# isort: split
from chaos import run_chaos
from deployment import Deployment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--runs", type=int, default=300)
    args = parser.parse_args()
    compile_bytecode()
    print(f"seed {args.seed}", flush=True)
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(Path(folder))) as turnout:
        blows = run_chaos(turnout, args.seed, args.runs)
    print(f"{args.runs} runs, none missing or doubled, and no try ran twice. Killed: {dict(blows)}")


if __name__ == "__main__":
    main()
