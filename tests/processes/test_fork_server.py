"""The fork server of a DagSource."""

from contextlib import closing

import pytest

from turnout import dag_sources
from turnout.core.records import DagFile
from turnout.processes.dag_processes import DagProcessPool
from turnout.processes.loop import Loop


@pytest.mark.parametrize("preload", [(), ("wave",)])
def test_a_file_finds_the_sources_preloaded_modules_imported(tmp_path, preload):
    text = "import sys\nfrom airflow import DAG\ndag = DAG(str('wave' in sys.modules))"
    source = dag_sources.default()._replace(preload=preload)
    with closing(Loop()) as loop, closing(DagProcessPool(loop, [source], lambda request: None, None)) as pool:
        process = pool.get(DagFile(str(tmp_path / "dag.py"), text, str(tmp_path)))
        while not process.loaded:
            loop.wait()

    assert [graph.dag_id for graph in process.loaded.graphs] == [str(bool(preload))]
