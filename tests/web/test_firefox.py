"""The pages in Firefox, behind nginx with TLS and a prefix, on PostgreSQL, with single sign-on and a worker."""

import re
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import oidc_provider
import pytest
from certificates import Authority
from harness import PATIENCE_SECONDS, wait_until
from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import Keys
from served import PASSWORD, address_of
from servers import free_port, program

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

# The location is that of docs/web.md. Buffering is left on, as nginx has it.
NGINX = """
user {user}; daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    {servers}
}}
"""
SERVER = "server {{ listen 127.0.0.1:{} ssl; ssl_certificate {}; ssl_certificate_key {}; {} }}"
LOCATION = re.search(r"location /airflow/ \{.*?\}", (Path(__file__).parents[2] / "docs/web.md").read_text(), re.S)[0]
DAG = """
with DAG("d", params={"table": "orders"}):
    @task
    def load(params, ti):
        print("Loading", params["table"])
        ti.xcom_push("url", ti.log_url)
        gate("load")
        print("Loaded")
        gate("end")
        assert ti.try_number > 1, "no rows"

    load()
"""


@pytest.fixture
def provider():
    with oidc_provider.running() as running:
        yield running


@pytest.fixture
def proxies(turnout, provider, tmp_path):
    """The address in base_url, and that of a second proxy, which strips the prefix."""
    ports = free_port(), free_port()
    addresses = [f"https://localhost:{port}/airflow" for port in ports]
    turnout.set("api", "base_url", addresses[0])
    for key, value in (provider.settings_for(addresses[0]) | {"oidc_role_mapping": '{"data": "User"}'}).items():
        turnout.set("turnout", key, value)
    server = address_of(turnout.start("api-server", "--port", 0, "--proxy-headers")).removesuffix("/airflow")
    files = Authority(tmp_path).issue("localhost")
    servers = [
        SERVER.format(port, *files, LOCATION.replace("http://127.0.0.1:8080", target))
        for port, target in zip(ports, (server, f"{server}/"), strict=True)
    ]
    # Under root, nginx would look for the group nobody, which Debian lacks.
    user = f"{tmp_path.owner()} {tmp_path.group()}"
    config = turnout.write(NGINX.format(user=user, servers="\n".join(servers)), "nginx/nginx.conf", prelude="")
    with subprocess.Popen([program("nginx"), "-p", config.parent, "-c", config, "-e", "stderr"]) as nginx:
        with socket.socket() as probe:
            wait_until(lambda: probe.connect_ex(("127.0.0.1", ports[0])) == 0)
        yield addresses
        nginx.terminate()


@pytest.fixture
def firefox(monkeypatch):
    options = webdriver.FirefoxOptions()
    options.binary_location = (
        shutil.which("firefox-esr")
        or shutil.which("firefox")
        or pytest.skip("Firefox is not installed. Run .ci/install-browser.")
    )
    options.add_argument("-headless")
    options.accept_insecure_certs = True
    # All but loopback goes to a closed port, so that Firefox calls nobody.
    for name, value in {
        "type": 1,
        "http": "127.0.0.1",
        "ssl": "127.0.0.1",
        "http_port": (port := free_port()),
        "ssl_port": port,
    }.items():
        options.set_preference(f"network.proxy.{name}", value)
    monkeypatch.setenv("SE_AVOID_STATS", "true")
    with webdriver.Firefox(options, webdriver.FirefoxService(str(program("geckodriver")))) as driver:
        driver.implicitly_wait(PATIENCE_SECONDS)
        yield driver


def test_from_logging_in_to_a_rerun(turnout, provider, proxies, firefox):
    proxy, stripping = proxies

    def find(selector):
        return firefox.find_element("css selector", selector)

    def sees(text, selector="main"):
        def is_there():
            with suppress(NoSuchElementException, StaleElementReferenceException):
                return text in find(selector).text

        wait_until(is_there, pause=0.1)

    turnout.add_dag(DAG)
    turnout("users", "create", "-u", "ops", "-p", PASSWORD, "-r", "User")
    turnout.scheduler()
    turnout.worker("one")
    wait_until(lambda: turnout.sql("SELECT dag_id FROM turnout_dags"))

    provider.set_claims("1", preferred_username="ann", groups=["data"])
    firefox.get(f"{proxy}/dags/d/trigger")
    find("a.sign-on").click()
    find("input[name=sub]").send_keys("1", Keys.ENTER)
    sees("Start the run")
    find("main input[value=orders]").send_keys("_2026", Keys.ENTER)
    turnout.reached("load")
    assert [(each["name"], each["path"], each["secure"]) for each in firefox.get_cookies()] == [
        ("turnout_login", "/airflow", True)
    ]

    [(log_url,)] = turnout.sql("SELECT value FROM turnout_xcoms WHERE key = 'url'")
    firefox.get(log_url.strip('"'))
    sees("Loading orders_2026", "#log")
    find("[name=q]").send_keys("half typ")
    turnout.open("load")
    sees("Loaded", "#log")
    assert firefox.switch_to.active_element.get_property("value") == "half typ"

    find(".top a[href$='/tokens']").click()
    find("[name=name]").send_keys("deploy", Keys.ENTER)
    sees("turnout_", "#token")
    sees("Log out ann", ".top")
    find(".top form button").click()
    sees("Log in with single sign-on")

    firefox.get(stripping)
    find("[name=username]").send_keys("ops")
    find("[name=password]").send_keys(PASSWORD, Keys.ENTER)
    sees("Log out ops", ".top")
    turnout.open("end")
    sees("no rows")
    find("main a[href*='/tasks/load']").click()
    sees("AssertionError: no rows", "#log")
    find("[data-key=c]").click()
    find("main form[method=post] button.primary").click()
    sees("success", "#run-state")
    assert firefox.current_url.startswith(f"{stripping}/dags/d/runs/")
