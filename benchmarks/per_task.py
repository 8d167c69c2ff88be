"""What a task costs, beside the least that it can: one fork and one durable commit."""

import argparse
import json
import statistics

from common import TURNOUT, WORKLOADS, call, compile_bytecode, floor_ms, fresh_home

SIZES = {"chain": 200, "ladder": 50, "fan": 500}


def ms_per_task(workload: str, size: int) -> float:
    """From the start of the first task to the end of the last, over the tasks that had a process."""
    with fresh_home() as env:
        env |= {"WORKLOAD_SIZE": str(size), "AIRFLOW__CORE__MAX_MAP_LENGTH": str(size)}
        tasks = json.loads(call(env, TURNOUT, "run", WORKLOADS / f"{workload}.py", "--json"))["tasks"]
    ran = [task for task in tasks if task["state"] == "success"]
    return (max(task["ended_at"] for task in ran) - min(task["started_at"] for task in ran)) / len(ran) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(SIZES))
    parser.add_argument("--size", type=int)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    compile_bytecode()
    for workload in args.workloads:
        size = args.size or SIZES[workload]
        rounds = [(floor_ms(), ms_per_task(workload, size)) for _ in range(args.rounds)]
        floor, cost = (statistics.median(column) for column in zip(*rounds, strict=True))
        ratios = sorted(cost / floor for floor, cost in rounds)
        print(
            f"{workload} of {size}: {cost:.1f} ms a task, floor {floor:.1f} ms: "
            f"{statistics.median(ratios):.1f} times the floor ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        )


if __name__ == "__main__":
    main()
