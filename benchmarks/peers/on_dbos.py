"""DBOS, with its steps in one process and its history in SQLite."""

from dbos import DBOS
from probe import FOLDER, SIZE, WORKLOAD, arm_of, plus_one, report, stamped

DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{FOLDER}/dbos.db", "run_admin_server": False})


@DBOS.step()
def give(value):
    return stamped(value)


@DBOS.step()
def add_one(total):
    return stamped(plus_one(total))


@DBOS.workflow()
def chain():
    total = 0
    for _ in range(SIZE):
        total = add_one(total)
    return total


@DBOS.workflow()
def fan():
    return give(sum(give(number * number) for number in give(list(range(SIZE)))))


@DBOS.workflow()
def ladder():
    for rung in range(SIZE):
        joined = give(give(1 if give(arm_of(rung)) else 0))
    return joined


frames = chain
DBOS.launch()
report(globals()[WORKLOAD]())
DBOS.destroy()
