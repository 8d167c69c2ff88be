"""import-linter compares packages. This compares every module, since `operations` is checked only in part there."""

import grimp


def test_no_module_outside_the_sdk_is_in_an_import_circle():
    graph = grimp.build_graph("turnout", cache_dir=None)
    in_circles = {
        module
        for module in graph.modules
        if not module.startswith("turnout.sdk.")
        and graph.find_upstream_modules(module) & graph.find_downstream_modules(module)
    }
    assert in_circles == set()
