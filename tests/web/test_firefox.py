"""The pages in Firefox, behind nginx, on PostgreSQL, with the log of a task that a worker runs."""

import shutil
import socket
import subprocess
from contextlib import suppress

import pytest
from harness import PATIENCE_SECONDS, wait_until
from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import Keys
from served import PASSWORD, address_of
from servers import free_port, program

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

# What docs/web.md asks of a proxy is the Host header. Buffering is left on, as nginx has it.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass {server};
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $remote_addr;
        }}
    }}
}}
"""
DAG = """
with DAG("d", params={"table": "orders"}):
    @task
    def load(params, ti):
        print("Loading", params["table"])
        gate("load")
        print("Loaded")
        gate("end")
        assert ti.try_number > 1, "no rows"

    load()
"""


@pytest.fixture
def proxy(turnout):
    server, port = address_of(turnout.start("api-server", "--port", 0, "--proxy-headers")), free_port()
    config = turnout.write(NGINX.format(port=port, server=server), "nginx/nginx.conf", prelude="")
    with subprocess.Popen([program("nginx"), "-p", config.parent, "-c", config, "-e", "stderr"]) as nginx:
        with socket.socket() as probe:
            wait_until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
        yield f"http://127.0.0.1:{port}"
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


def test_from_logging_in_to_a_rerun(turnout, proxy, firefox):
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

    firefox.get(f"{proxy}/dags/d/trigger")
    find("[name=username]").send_keys("ops")
    find("[name=password]").send_keys(PASSWORD, Keys.ENTER)
    sees("Start the run")
    find("main input[value=orders]").send_keys("_2026", Keys.ENTER)
    turnout.reached("load")
    [run_id] = turnout.runs()

    firefox.get(f"{proxy}/dags/d/runs/{run_id}/tasks/load")
    sees("Loading orders_2026", "#log")
    find("[name=q]").send_keys("half typ")
    turnout.open("load")
    sees("Loaded", "#log")
    assert firefox.switch_to.active_element.get_property("value") == "half typ"

    firefox.get(proxy)
    turnout.open("end")
    sees("no rows")
    find("main a[href*='/tasks/load']").click()
    sees("AssertionError: no rows", "#log")
    find("[data-key=c]").click()
    find("main form[method=post] button.primary").click()
    sees("success", "#run-state")
