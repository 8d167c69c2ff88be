"""With two workers, Luigi forks a process for each task. It cannot skip, so its ladder is only the path that runs."""

import sys

import luigi
from probe import FOLDER, SIZE, WORKLOAD, arm_of, plus_one, report, stamped


class Step(luigi.Task):
    number = luigi.IntParameter()

    def output(self):
        return luigi.LocalTarget(FOLDER / self.task_id)

    def run(self):
        inputs = [int(target.open().read()) for target in luigi.task.flatten(self.input())]
        with self.output().open("w") as output:
            output.write(str(stamped(self.compute(inputs))))

    def compute(self, inputs):
        return 1


class AddOne(Step):
    def requires(self):
        return [AddOne(self.number - 1)] if self.number > 1 else []

    def compute(self, inputs):
        return plus_one(sum(inputs))


class Numbers(Step):
    pass


class Square(Step):
    def requires(self):
        return Numbers(0)

    def compute(self, inputs):
        return self.number**2


class Total(Step):
    def requires(self):
        return [Square(number) for number in range(self.number)]

    def compute(self, inputs):
        return sum(inputs)


class Branch(Step):
    def requires(self):
        return [Join(self.number - 1)] if self.number > 1 else []


class Arm(Step):
    side = luigi.Parameter()

    def requires(self):
        return Branch(self.number)


class Join(Step):
    def requires(self):
        return Arm(self.number, arm_of(self.number))


sys.setrecursionlimit(10 * SIZE + 1000)
last = {"chain": AddOne, "frames": AddOne, "fan": Total, "ladder": Join}[WORKLOAD](SIZE)
assert luigi.build([last], workers=2, local_scheduler=True, log_level="WARNING")
report(int(last.output().open().read()))
