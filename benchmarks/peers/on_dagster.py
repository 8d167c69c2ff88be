"""Dagster, with a process for each op from a fork server, and its history in SQLite."""

import dagster as dg
from probe import FOLDER, SIZE, WORKLOAD, arm_of, plus_one, report, stamped


@dg.op
def add_one(total: int = 0):
    return stamped(plus_one(total))


@dg.op(out=dg.DynamicOut())
def numbers():
    for number in stamped(range(SIZE)):
        yield dg.DynamicOutput(number, mapping_key=str(number))


@dg.op
def square(number):
    return stamped(number * number)


@dg.op
def total(values):
    return stamped(sum(values))


@dg.op(out={"left": dg.Out(is_required=False), "right": dg.Out(is_required=False)})
def branch(context, previous: int = 0):
    yield dg.Output(1, stamped(arm_of(int(context.op.name.partition("_")[2]))))


@dg.job
def chain():
    value = add_one()
    for _ in range(SIZE - 2):
        value = add_one(value)
    add_one.alias("last")(value)


@dg.job
def fan():
    total.alias("last")(numbers().map(square).collect())


@dg.job
def ladder():
    previous = []
    for rung in range(SIZE):
        arms = [square(arm) for arm in branch.alias(f"branch_{rung}")(*previous)]
        previous = [total.alias("last" if rung == SIZE - 1 else f"join_{rung}")(arms)]


frames = chain


def chosen():
    return globals()[WORKLOAD]


if __name__ == "__main__":
    config = {"execution": {"config": {"multiprocess": {"start_method": {"forkserver": {}}}}}}
    instance = dg.DagsterInstance.local_temp(str(FOLDER), overrides={"telemetry": {"enabled": False}})
    with dg.execute_job(dg.reconstructable(chosen), instance, run_config=config, raise_on_error=True) as result:
        report(result.output_for_node("last"))
