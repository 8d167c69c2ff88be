"""DagBag, as users' own tests use it: load a folder in this process, then look at `dags` and `import_errors`."""

import os
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from turnout import dag_folder as folders
from turnout.core.errors import UserError
from turnout.sdk.definition import pinned_code
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.dag_file import import_dags
from turnout.sdk.definition.freeze import freeze
from turnout.sdk.definition.scope import DefinitionError
from turnout.sdk.exceptions import AirflowClusterPolicySkipDag
from turnout.sdk.extensions import policies
from turnout.sdk.runtime import tracebacks
from turnout.sdk.utils.logging_mixin import LoggingMixin


class FileLoadStat(NamedTuple):
    file: str
    duration: timedelta
    dag_num: int
    task_num: int
    dags: str


class DagBag(LoggingMixin):
    """Turnout ships no example DAGs, so `include_examples` adds none."""

    def __init__(
        self,
        dag_folder: str | Path | None = None,
        include_examples: bool = False,
        safe_mode: bool | None = None,
        *,
        collect_dags: bool = True,
        **_airflow_internals: Any,
    ) -> None:
        self.dag_folder = str(dag_folder or pinned_code.dags_folder())
        self.dags: dict[str, DAG] = {}
        self.import_errors: dict[str, str] = {}
        self.dagbag_stats: list[FileLoadStat] = []
        if collect_dags:
            self.collect_dags(safe_mode=safe_mode)

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    def size(self) -> int:
        return len(self.dags)

    def get_dag(self, dag_id: str) -> DAG | None:
        return self.dags.get(dag_id)

    def collect_dags(self, dag_folder: str | Path | None = None, safe_mode: bool | None = None, **_: Any) -> None:
        folder = Path(os.path.abspath(dag_folder or self.dag_folder))
        for path in folders.find(folder, safe_mode=safe_mode):
            began = time.monotonic()
            dags = self._load(path, folder if folder.is_dir() else None)
            took = timedelta(seconds=time.monotonic() - began)
            tasks, ids = sum(dag.task_count for dag in dags), str([dag.dag_id for dag in dags])
            self.dagbag_stats.append(FileLoadStat(str(path), took, len(dags), tasks, ids))

    def process_file(self, filepath: str | Path, only_if_updated: bool = True, safe_mode: bool = True) -> list[DAG]:
        path = Path(os.path.abspath(filepath))
        files = folders.find(path, safe_mode=safe_mode) if path.is_file() else [path]
        return [dag for file in files for dag in self._load(file, None)]

    def bag_dag(self, dag: DAG, root_dag: DAG | None = None) -> None:
        dag.validate()
        policies.load(self.dag_folder)
        try:
            if not policies.admits(dag):
                raise AirflowClusterPolicySkipDag(f"A cluster policy skips the DAG {dag.dag_id}.")
        except DefinitionError as violation:
            raise violation.error from violation.error.__cause__
        self.dags[dag.dag_id] = dag

    def _load(self, path: Path, root: Path | None) -> list[DAG]:
        violations: list[DefinitionError] = []
        try:
            dags = import_dags(folders.read(path, root), violations)
            for dag in dags.values():
                freeze(dag)
                if (first := self.dags.get(dag.dag_id, dag)).fileloc != dag.fileloc:
                    raise UserError(folders.duplicate_id(dag.dag_id, str(path), first.fileloc))
        except UserError as error:
            self.import_errors[str(path)] = str(error)
        except Exception as error:
            self.import_errors[str(path)] = tracebacks.import_failure(error, str(path))
        else:
            self.import_errors.pop(str(path), None)
            if refused := tracebacks.violations(violations, str(path)):
                self.import_errors[str(path)] = refused
            self.dags |= dags
            return list(dags.values())
        return []
