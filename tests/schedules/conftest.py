import pytest

from turnout import compat

compat.install()


@pytest.fixture
def stored():
    """Gives a DAG's graph as the scheduler gets it: encoded and decoded again."""
    import msgspec

    from turnout.core.graph import Graph
    from turnout.sdk.freeze import freeze

    return lambda dag: msgspec.json.decode(msgspec.json.encode(freeze(dag)), type=Graph)
