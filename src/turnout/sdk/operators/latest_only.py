"""A task that lets only the latest scheduled run go on."""

from turnout.sdk import dates
from turnout.sdk.operators.branch import BaseBranchOperator, Choice
from turnout.sdk.runtime.context import Context
from turnout.sdk.timetables.base import DataInterval, TimeRestriction


class LatestOnlyOperator(BaseBranchOperator):
    """Skips the tasks directly downstream if the next run is already due. A triggered run always goes on."""

    def choose_branch(self, context: Context) -> Choice:
        if context["dag_run"].external_trigger:
            self.log.info("This run was triggered, not scheduled, so it goes on.")
            return sorted(self.downstream_task_ids)
        interval = DataInterval(context["data_interval_start"], context["data_interval_end"])
        following = context["dag"].timetable.next_dagrun_info(
            last_automated_data_interval=interval,
            restriction=TimeRestriction(earliest=interval.start, latest=None, catchup=True),
        )
        if following and following.run_after < dates.utcnow():
            self.log.info("This run is not the latest: the next was due at %s.", following.run_after)
            return []
        self.log.info("This run is the latest, so it goes on.")
        return sorted(self.downstream_task_ids)
