"""Finding a Variable or a connection as a task would, for a command. Secrets backends and hooks are user code."""

from turnout import extensions
from turnout.core.errors import UserError
from turnout.runner.forking.children import flush_streams
from turnout.runner.ipc.protocol import Answered, LookUp
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime import secrets
from turnout.sdk.runtime.connection import Connection
from turnout.secrets import masking


def look_up(work: LookUp) -> Answered:
    extensions.extend_path(work.file.root)
    try:
        if work.what == "variable":
            return Answered(secrets.find_variable(work.name))
        connection = Connection.get(work.name)
        if work.what == "connection":
            return Answered(connection.record)
        works, message = connection.test_connection()
        return Answered((bool(works), masking.masked(message)))
    except (AirflowException, UserError) as error:
        return Answered(error=str(error))
    finally:
        flush_streams()
