"""Variables, connections, pools, users, plugins, settings and the database."""
