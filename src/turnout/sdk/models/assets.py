"""Assets and their updates. Each model also has Airflow 2's names, in which an asset is a dataset."""

from typing import TYPE_CHECKING, Any

from turnout.sdk.models.base import Column, Model, Related, date_column

if TYPE_CHECKING:
    from turnout.sdk.runtime.dag_run import DagRun
    from turnout.sdk.task_instance import TaskInstance


class AssetModel(Model):
    __tablename__ = "asset"

    id = Column[int](int)
    uri = Column[str](str)
    name = Column[str](str)
    group = Column[str](str)
    extra = Column[dict[str, Any]](object)


class _OfAsset(Model):
    asset_id = Column[int](int)
    dataset_id = Column[int](int)
    asset = Related[AssetModel]("asset", id="asset_id")
    dataset = Related[AssetModel]("asset", id="asset_id")


class AssetEvent(_OfAsset):
    __tablename__ = "asset_event"

    id = Column[int](int)
    timestamp = date_column()
    extra = Column[dict[str, Any]](object)
    source_dag_id = Column[str | None](str)
    source_run_id = Column[str | None](str)
    source_task_id = Column[str | None](str)
    source_map_index = Column[int | None](int)
    source_dag_run: "Related[DagRun | None]" = Related("dag_run", dag_id="source_dag_id", run_id="source_run_id")
    source_task_instance: "Related[TaskInstance | None]" = Related(
        "task_instance",
        dag_id="source_dag_id",
        run_id="source_run_id",
        task_id="source_task_id",
        map_index="source_map_index",
    )

    @property
    def uri(self) -> str:
        return self.asset.uri


class AssetDagRunQueue(_OfAsset):
    """An update that a DAG has been waiting for, and that has started no run yet."""

    __tablename__ = "asset_dag_run_queue"
    _key = ("asset_id", "target_dag_id")

    target_dag_id = Column[str](str)
    created_at = date_column()
