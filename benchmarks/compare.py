"""What a task costs in Turnout and its peers, beside the least that it can: one fork and one durable commit."""

import argparse
import statistics
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import chart
import herd
from common import compile_bytecode, floor_ms
from contestants import CONTESTANTS, SIZES, SMALL_SIZES, Contestant, expected

# By contestant and workload: for each round, the floor and the cost, in milliseconds.
Results = dict[str, dict[str, list[tuple[float, float]]]]


def take_turns(group: list[Contestant], rounds: int, results: Results) -> None:
    with ExitStack() as stack:
        runners = [stack.enter_context(each.start()) for each in group]
        for workload in SIZES:
            for _ in range(rounds):
                for each, run in zip(group, runners, strict=True):
                    size, floor = (SMALL_SIZES if each.is_slow else SIZES)[workload], floor_ms(workload)
                    outcome = run(workload, size)
                    assert outcome[:2] == expected(workload, size), f"{each.name} got {workload} wrong: {outcome}"
                    results[each.name][workload].append((floor, outcome.ms))


def cell(rounds: list[tuple[float, float]]) -> str:
    costs, ratio = [cost for _, cost in rounds], statistics.median(cost / floor for floor, cost in rounds)
    low, middle, high = map(chart.figure, (min(costs), statistics.median(costs), max(costs)))
    return f"{middle} ({low} to {high}), {chart.figure(ratio)}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default, all of: {'; '.join(each.name for each in CONTESTANTS)}")
    parser.add_argument("--quick", action="store_true", help="only Turnout and Luigi")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, default=Path("compare.svg"))
    args = parser.parse_args()
    names = ["Turnout", "Luigi"] if args.quick else args.names
    chosen = [each for each in CONTESTANTS if each.name in names or not names]
    compile_bytecode()
    results: Results = defaultdict(lambda: defaultdict(list))
    print(f"| System | A process per task | Durable history | {' | '.join(SIZES)} |\n{'|---' * (3 + len(SIZES))}|")
    for group in [
        [each for each in chosen if not each.has_services],
        *([each] for each in chosen if each.has_services),
    ]:
        take_turns(group, args.rounds, results)
        for each in group:
            traits = ["yes" if trait else "no" for trait in (each.isolates, each.is_durable)]
            print("|", " | ".join([each.name, *traits, *map(cell, results[each.name].values())]), "|", flush=True)
    floors = {name: [(floor, floor) for each in results.values() for floor, _ in each[name]] for name in SIZES}
    print(f"| The floor | yes | yes | {' | '.join(map(cell, floors.values()))} |", flush=True)
    medians = {
        each: {name: statistics.median(cost for _, cost in rounds) for name, rounds in results[each.name].items()}
        for each in chosen
    }
    args.chart.write_text(chart.draw(medians, statistics.median(floor for floor, _ in floors["chain"])))
    if {"Turnout", "Airflow"} <= {each.name for each in chosen}:
        # The other systems have no folder of files with schedules.
        herd.beside_airflow()


if __name__ == "__main__":
    main()
