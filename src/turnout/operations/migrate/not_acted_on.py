"""What an installation uses and Turnout would not act on, with what to do about each."""

from turnout import settings
from turnout.analysis.checks import targets
from turnout.analysis.subject import Subject
from turnout.core.errors import UserError, listing
from turnout.core.facts import PluginFacts
from turnout.operations.dags.checks import display_path
from turnout.operations.migrate import configuration
from turnout.operations.migrate.findings import Findings, Kind
from turnout.operations.migrate.installation import Installation
from turnout.operations.workspace import Workspace
from turnout.runner import impersonation
from turnout.scheduler import ignored_settings

_NO_EXECUTOR = "The task runs where the others do. Send it to other workers with `queue`, or use KubernetesPodOperator."
_NO_CHECK = "Nothing needs doing: the other environment is not checked for that package."
ADVICE_BY_ARGUMENT = {
    "allowed_run_types": "Any kind of run can be made. Test dag_run.run_type in the first task.",
    "disable_bundle_versioning": "A run keeps the code that it began with. Clear it to move it to the latest.",
    "executor": _NO_EXECUTOR,
    "executor_config": _NO_EXECUTOR,
    "expect_airflow": _NO_CHECK,
    "expect_pendulum": _NO_CHECK,
    "resources": "Nothing is reserved for the task. Limit such tasks with a pool.",
    "wait_for_past_depends_before_skipping": "The task is skipped without waiting for its previous run.",
}
_NO_PAGES = "Turnout shows no plugin's pages or links. Serve them apart, or do without."
_PLUGIN_PARTS = {
    "executors": "Tasks run on the scheduler's machine, or on Celery workers.",
    "ti_deps": "Tasks do not wait for it. Put a sensor before them.",
    "priority_weight_strategies": "Give the tasks a priority_weight instead.",
    **dict.fromkeys(("partition_mappers", "windows"), "Assets have no partitions."),
    **dict.fromkeys(("hooks", "operators", "sensors"), "Nothing needs doing: Airflow has ignored it since 2.0."),
    **dict.fromkeys(("create_metadata_engine", "create_async_metadata_engine"), "Put the options in the database URL."),
}


def in_dag(subject: Subject, findings: Findings) -> None:
    dag_id, facts = subject.graph.dag_id, subject.facts
    for name in {*facts.ignored_arguments, *(name for task in facts.tasks.values() for name in task.ignored_arguments)}:
        advice = ADVICE_BY_ARGUMENT.get(name, "Remove it, or do without.")
        findings.add(Kind.IGNORED_ARGUMENT, name, advice, dag_id)
    default_user = settings.text("core", "default_impersonation").strip()
    for user in {subject.about(task_id).run_as_user or default_user for task_id in subject.tasks} - {""}:
        try:
            impersonation.account_of(user)
        except UserError as error:
            findings.add(Kind.IMPERSONATION, f"Tasks that run as {user}", str(error), dag_id, breaks=True)
    for use in facts.unavailable:
        place = f"{display_path(use.where.file)}:{use.where.line}"
        findings.add(Kind.UNAVAILABLE_NAME, use.name, use.why, place, breaks=True)
    for branch, names in targets.refused_only_here(subject):
        message = f"{branch} can return {listing(names)}, which is not directly downstream of it"
        advice = "Airflow then skips every choice, and Turnout fails the branch. Mend it, or set [turnout] "
        findings.add(Kind.BAD_BRANCH_TARGET, message, f"{advice}strict_branch_targets to False.", dag_id, breaks=True)


def in_plugin(plugin: PluginFacts, findings: Findings) -> None:
    if plugin.idle_because:
        message = f"All of it, since {plugin.idle_because.splitlines()[0].rstrip('.')}"
        findings.add(Kind.UNUSED_PLUGIN_PART, message, "See whether a DAG needs its macros.", plugin.name)
    for part in plugin.unused:
        findings.add(Kind.UNUSED_PLUGIN_PART, part, _PLUGIN_PARTS.get(part, _NO_PAGES), plugin.name)
    for hook in plugin.unused_hooks:
        findings.add(Kind.UNUSED_PLUGIN_PART, hook, "Nothing calls this hook of its listener.", plugin.name)
    if plugin.has_on_load and not plugin.is_loaded_by_tasks:
        advice = "A task calls it only if it uses a plugin's macros. Move what all need to airflow_local_settings."
        findings.add(Kind.UNUSED_PLUGIN_PART, "on_load", advice, plugin.name)


def in_settings(workspace: Workspace, findings: Findings) -> None:
    """Call it in the trial home."""
    for each in ignored_settings.find():
        # The trial has set this one itself.
        if (each.section, each.key) != ("database", "sql_alchemy_conn"):
            advice = f"Turnout {ignored_settings.sentence(each.instead)}"
            findings.add(Kind.IGNORED_SETTING, each.shown, advice, breaks=each.changes_tasks)
    for source in workspace.sources:
        for warning in source.warnings:
            findings.add(Kind.IGNORED_SETTING, warning, "Remove it from [dag_processor] dag_bundle_config_list.")


def not_copied(airflow: Installation, findings: Findings) -> None:
    for section, key, instead in configuration.not_copied(airflow):
        findings.add(Kind.SETTING_NOT_COPIED, f"[{section}] {key}", f"Turnout {instead}.")
    if variables := configuration.colliding_variables(airflow):
        advice = "Unset them wherever Turnout starts, or it acts on them too."
        findings.add(Kind.SETTING_NOT_COPIED, "Environment variables that are meant for Airflow", advice, *variables)
