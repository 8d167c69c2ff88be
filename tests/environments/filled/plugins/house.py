from importlib.util import find_spec

from airflow.plugins_manager import AirflowPlugin


def euros(amount):
    return f"{amount} €"


class House(AirflowPlugin):
    name = "house"
    macros = (euros,)


# Airflow 3 comes without Flask.
if find_spec("flask_appbuilder"):
    from flask_appbuilder import BaseView, expose

    class Rota(BaseView):
        @expose("/")
        def list(self):
            return "Nobody is on call."

    House.appbuilder_views = [{"name": "Rota", "category": "House", "view": Rota()}]
elif find_spec("fastapi"):
    from fastapi import FastAPI

    House.fastapi_apps = [{"name": "Rota", "url_prefix": "/rota", "app": FastAPI()}]
