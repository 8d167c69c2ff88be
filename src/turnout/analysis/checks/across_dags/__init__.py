"""The checks of what a DAG expects of other DAGs, of assets and of pools."""
