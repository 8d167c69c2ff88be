"""The web server: pages and the REST API. Routes parse, call an operation, and show. None imports a DAG file."""
