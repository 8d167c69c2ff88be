import stat

import pytest
from cryptography.fernet import Fernet


@pytest.fixture
def key_file(turnout):
    return turnout.home / "fernet.key"


def read(turnout, **options):
    return turnout("variables", "get", "colour", **options)


def test_no_secret_is_on_disk_and_the_key_is_its_owners_alone(turnout, key_file):
    turnout("variables", "set", "colour", "secret-teal")
    turnout("connections", "add", "db", "--conn-uri", "postgres://me:secret-word@host?token=secret-token")

    on_disk = b"".join(path.read_bytes() for path in turnout.home.rglob("*") if path.is_file())
    assert b"colour" in on_disk
    assert b"secret-" not in on_disk
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600


def test_after_rotation_the_new_key_is_enough_and_the_old_one_useless(turnout, key_file):
    turnout("variables", "set", "colour", "teal")
    turnout("connections", "add", "db", "--conn-uri", "postgres://me:secret-word@host")
    turnout("rotate-fernet-key")
    assert [each["extra"] for each in turnout.rows("event-log", "--event", "db")] == ["rotated the encryption key"]
    new, old = key_file.read_text().split()

    key_file.write_text(new)
    assert read(turnout).stdout == "teal\n"
    assert turnout.rows("connections", "get", "db")[0]["password"] == "secret-word"
    key_file.write_text(old)
    assert "it was encrypted with another key" in read(turnout, exits=1).stderr


def test_rotation_by_the_setting(turnout, key_file):
    old, new = Fernet.generate_key().decode(), Fernet.generate_key().decode()
    turnout.set("core", "fernet_key", old)
    turnout("variables", "set", "colour", "teal")
    turnout.set("core", "fernet_key", f"{new},{old}")
    turnout("rotate-fernet-key")
    turnout.set("core", "fernet_key", new)

    assert read(turnout).stdout == "teal\n"
    assert not key_file.exists()


def test_a_lost_key_fails_the_task_and_the_value_can_be_set_again(turnout, key_file):
    turnout("variables", "set", "colour", "teal")
    key_file.unlink()

    run = turnout.run("""
        with DAG("paint"):
            task(print, task_id="show")("{{ var.value.colour }}")
    """)
    assert "The Variable colour cannot be decrypted: there is no key" in run.reasons["show"]
    turnout("variables", "set", "colour", "red")
    assert read(turnout).stdout == "red\n"
