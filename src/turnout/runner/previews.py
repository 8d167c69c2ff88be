"""Previews a DAG for `simulate`, which only a process that has imported its file can do."""

from turnout.runner import loader, logs
from turnout.runner.ipc.protocol import Answered, AskPreview
from turnout.sdk.previews.dag_preview import preview


def answer(work: AskPreview) -> Answered:
    with logs.capped(work.file.path):
        dags, loaded = loader.load(work.file, None)
        if work.dag_id not in dags:
            return Answered(error=loaded.import_error or f"The file no longer defines the DAG {work.dag_id}.")
        return Answered(preview(*dags[work.dag_id], work.conf))
