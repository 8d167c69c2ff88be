"""A copy of a filled installation, which a test may change as Airflow or its users would have."""

import dataclasses
import shutil
import uuid

import sqlalchemy


class Changeable:
    def __init__(self, filled, folder):
        shutil.copytree(filled.home, home := folder / "airflow", symlinks=True)
        url = sqlalchemy.make_url(filled.database_url.replace(str(filled.home), str(home)))
        if url.get_backend_name() == "postgresql":
            original, url = url.database, url.set(database=f"copy_{uuid.uuid4().hex}")
            _execute(url.set(database="postgres"), f"CREATE DATABASE {url.database} TEMPLATE {original}")
        (home / "airflow.cfg").write_text((home / "airflow.cfg").read_text().replace(str(filled.home), str(home)))
        self._url, self.home = url, home
        self.airflow = dataclasses.replace(filled, home=home, database_url=url.render_as_string(hide_password=False))
        self.airflow.set(sql_alchemy_conn=self.airflow.database_url)
        self.options, self.is_2 = self.airflow.options, filled.version.startswith("2.")

    def sql(self, *statements):
        for statement in statements:
            _execute(self._url, statement)


def _execute(url, statement):
    url = url.set(drivername="postgresql+psycopg") if url.get_backend_name() == "postgresql" else url
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(statement)
