"""The answer to "why late?", as data and as text."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnout.analysis.timing.critical_path import PathStep
from turnout.core.records import iso
from turnout.core.states import TaskState

# A longer path is shown by its longest steps.
_MOST_ROWS = 30
# A shorter wait, or a smaller difference from the usual, is not put into words.
NOTABLE_SECONDS = 0.5
_WAITS = {
    "creation": "the scheduler to make the run",
    "scheduler": "the scheduler",
    "start": "its turn to start",
    "paused": "the end of a pause",
    "import": "the import of its file",
    "earlier_process": "a callback, or a try that was being stopped",
    "parallelism": "[core] parallelism",
    "pool": "the pool {}",
    "worker": "a worker of the queue {}",
    "retry_delay": "its retry delay",
    "group_retry": "the next try of its group",
    "sensor": "its sensor's condition",
    "deferral": "the trigger {}",
    "answer": "a person's answer",
    "clearing": "a user to clear it",
    "upstream": "upstream tasks",
}


@dataclass(frozen=True)
class LatenessReport:
    # What to call the run in a sentence.
    name: str
    steps: Sequence[PathStep]
    # How many earlier runs the usual times are from.
    compared_with: int
    missed_deadlines: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return sum(sum(step.times) for step in self.steps)

    @property
    def usual_seconds(self) -> float | None:
        """A step that has no usual time counts as it was."""
        return sum(sum(step.usual or step.times) for step in self.steps) if self.compared_with else None

    def as_data(self) -> dict[str, object]:
        return {
            "seconds": self.seconds,
            "usual_seconds": self.usual_seconds,
            "compared_with": self.compared_with,
            "missed_deadlines": list(self.missed_deadlines),
            "steps": list(map(_as_data, self.steps)),
            "text": str(self),
        }

    def __str__(self) -> str:
        holds = (f"{step.key or 'The run'} waits because {step.hold}" for step in self.steps if step.hold)
        return "\n".join([*self.missed_deadlines, self.summary(), *self.chief_delay(), "", *self._table(), *holds])

    def summary(self) -> str:
        last, count = self.steps[-1], self.compared_with
        took = f"took {duration(self.seconds)}" if last.state.finished else f"has taken {duration(self.seconds)} so far"
        goal = f" to reach the end of {last.key}" if last.key and last.state.finished else ""
        if (usual := self.usual_seconds) is None:
            return f"{self.name} {took}{goal}. There is no earlier successful run to compare it with."
        basis = f"the medians of {count} successful runs" if count > 1 else "the successful run before"
        return f"{self.name} {took}{goal}. The same steps usually take {duration(usual)}, by {basis}."

    def chief_delay(self) -> list[str]:
        excesses = [
            (now - then, step, verb)
            for step in self.steps
            if step.usual
            for verb, now, then in zip(("waited", "worked"), step.times, step.usual, strict=True)
        ]
        excess, step, verb = max(excesses, key=lambda each: each[0], default=(0.0, self.steps[0], ""))
        if excess < NOTABLE_SECONDS:
            return []
        cause = f", chiefly for {wait_in_words(*step.waits[0][:2])}" if verb == "waited" else ""
        return [f"The largest delay: {_name(step)} {verb} {duration(excess)} longer than usual{cause}."]

    def _table(self) -> list[str]:
        longest = sorted(self.steps, key=lambda step: -sum(step.times))[:_MOST_ROWS]
        shown = {step.key for step in longest}
        rows = [("step", "upstream", "waited", "usually", "worked", "usually", "waited for")]
        rows += [_row(step) for step in self.steps if step.key in shown]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]]) for row in rows]
        if rest := [step for step in self.steps if step.key not in shown]:
            lines.append(f"{len(rest):,} shorter steps took {duration(sum(sum(step.times) for step in rest))} in all.")
        return [line.rstrip() for line in lines]


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, whole = divmod(round(seconds), 60)
    return f"{minutes} min {whole} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def _name(step: PathStep) -> str:
    return str(step.key or "the run")


def wait_in_words(waits_for: str, detail: str | None) -> str:
    return _WAITS.get(waits_for, waits_for).format(detail or "").strip()


def _row(step: PathStep) -> tuple[str, str, str, str, str, str, str]:
    notes = [f"{step.tries} tries"] if step.tries > 1 else []
    if step.key and step.state is not TaskState.SUCCESS:
        notes.append("not started" if step.state is TaskState.PENDING else step.state.value)
    name = f"{_name(step)} ({', '.join(notes)})" if notes else _name(step)
    waited, worked = map(duration, step.times)
    usual_wait, usual_work = map(duration, step.usual) if step.usual else ("-", "-")
    waits = ", ".join(
        f"{wait_in_words(what, detail)} ({duration(seconds)})"
        for what, detail, seconds in step.waits
        if seconds >= NOTABLE_SECONDS
    )
    if not step.key:
        return name, "-", waited, usual_wait, "-", "-", waits
    return name, duration(step.upstream), waited, usual_wait, worked, usual_work, waits


def _as_data(step: PathStep) -> dict[str, object]:
    return {
        "task_id": step.key and step.key.task_id,
        "map_index": step.key and step.key.map_index,
        "state": step.state.public if isinstance(step.state, TaskState) else step.state,
        "tries": step.tries,
        "upstream": step.upstream,
        "waited": step.times.waited,
        "worked": step.times.worked,
        "usually_waited": step.usual and step.usual.waited,
        "usually_worked": step.usual and step.usual.worked,
        "waits": [{"for": what, "name": detail, "seconds": seconds} for what, detail, seconds in step.waits],
        "spans": [
            {"start": iso(each.start), "end": iso(each.end), "waits_for": each.waits_for, "name": each.detail}
            for each in step.spans
        ],
        "hold": step.hold,
    }
