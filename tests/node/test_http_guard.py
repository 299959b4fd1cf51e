"""The guard of the dashboard and of the workers' HTTP ports, on real processes."""

import asyncio
import json
import socket
import stat
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import dask.config
import psutil
import pytest
from distributed.dashboard.scheduler import applications
from tornado.httpclient import HTTPClientError
from tornado.websocket import websocket_connect

import daskup
from daskup.client.dashboard import dashboard_secret, dashboard_tunnel, open_privately
from daskup.client.session import Session
from daskup.node.dashboard.links import LINK_SECONDS, is_valid, secret_of, with_token
from daskup.node.spec import HTTP_GUARD, PACKAGE_IN_ZIP
from daskup.plan.config import HTTP_ROUTES, resident_config, without_node_modules
from tests.testbeds import downloads
from tests.testbeds.commands import DASKUP, command_line, environment, eventually, execute
from tests.testbeds.daily import visit
from tests.testbeds.nodes import valid_settings
from tests.testbeds.team import browser, tools

PAGES = [
    "status",
    "health",
    "metrics",
    "json/counts.json",
    "info/main/logs.html",
    "statics/css/base.css",
    "static/js/bokeh.min.js",
    "proxy/1/127.0.0.1/status",
]
SLOW_PRELOAD = """
import asyncio, pathlib
async def dask_setup(scheduler):
    while not pathlib.Path({gate!r}).exists():
        await asyncio.sleep(0.02)
"""


@pytest.fixture(scope="module")
def secret(cluster):
    with Session(cluster.connection) as session:
        return dashboard_secret(session)


@pytest.fixture
def plain(cluster):
    return f"http://127.0.0.1:{cluster.endpoints.dashboard_port}/status"


@pytest.fixture
def link(plain, secret):
    return with_token(plain, secret)


def token_in(link):
    return link.split("/")[-2]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_takes_the_token(plain, link, page):
    status, text = visit(urljoin(plain, page))
    assert (status, "Run <code>daskup dashboard</code>" in text) == (403, True)
    assert visit(urljoin(link, page))[0] == 200


def test_every_other_path_is_guarded_too(plain):
    paths = [*applications, "/status/ws", "/sitemap.json", "/", "/nowhere"]
    assert {visit(urljoin(plain, path))[0] for path in paths} == {403}


def test_a_referring_page_counts_only_with_a_valid_token(plain, link, secret):
    pages = (link, plain, with_token(plain, secret, seconds=-1), "nonsense")
    assert [visit(urljoin(plain, "/health"), Referer=page)[0] for page in pages] == [200, 403, 403, 403]


def test_a_websocket_takes_the_token(plain, link):
    async def opens(page):
        (await websocket_connect(urljoin(page, "eventstream").replace("http", "ws", 1))).close()

    asyncio.run(opens(link))
    with pytest.raises(HTTPClientError, match="403"):
        asyncio.run(opens(plain))


@pytest.mark.parametrize("end", ["", "/"])
def test_the_bare_link_leads_to_the_status_page(link, end):
    status, text = visit(link.removesuffix("/status") + end)
    assert (status, "bokeh" in text) == (200, True)


def test_an_expired_link_and_another_stacks_are_refused(plain, secret):
    assert visit(with_token(plain, secret, seconds=-1))[0] == 403
    assert visit(with_token(plain, secret_of(b"another key")))[0] == 403


def test_a_token_lasts_a_day_and_cannot_be_stretched():
    token = token_in(with_token("http://head/status", "secret"))
    expiry, signature = token.split("-")
    assert is_valid(token, "secret")
    assert int(expiry) == pytest.approx(time.time() + LINK_SECONDS, abs=600)
    for wrong in (f"{int(expiry) + 1}-{signature}", expiry, f"{expiry}-", "", "-", "é-é", token[:-1]):
        assert not is_valid(wrong, "secret")


def test_every_other_listening_port_is_tls_or_guarded(cluster, secret):
    with daskup.connect(outputs=cluster.outputs) as client:
        http = set(client.run(lambda dask_worker: dask_worker.http_server.port).values())
        workers = client.scheduler_info()["workers"]
    tls = {urlsplit(each).port for address, worker in workers.items() for each in (address, worker["nanny"])}
    sockets = [each for pid in cluster.nodes[0].pids() for each in psutil.Process(pid).net_connections()]
    listening = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
    assert listening - tls - http == {cluster.endpoints.scheduler_port, cluster.endpoints.dashboard_port}
    assert len(http) == 2
    for port in http:
        plain = f"http://127.0.0.1:{port}/status"
        for page in ("health", "metrics", "sitemap.json"):
            assert visit(urljoin(plain, page))[0] == 403
            assert visit(urljoin(with_token(plain, secret), page))[0] == 200


def test_the_clients_link_works(cluster):
    with daskup.connect(outputs=cluster.outputs) as client:
        assert visit(client.dashboard_link)[0] == 200
        with dask.config.set({"distributed.dashboard.link": "/proxy/{port}/status"}):
            assert client.dashboard_link.startswith(f"/proxy/{cluster.endpoints.dashboard_port}/")


def test_neither_secret_nor_token_is_in_a_file_or_a_command_line(cluster, secret, outputs_file):
    link = execute(*DASKUP, "dashboard", "--outputs", outputs_file).stdout.strip()
    assert [visit(urljoin(link, page))[0] for page in ("status", "nowhere")] == [200, 404]
    head = cluster.nodes[0]
    seen = [path.read_bytes() for path in head.folder.path.rglob("*") if path.is_file()]
    seen += [command_line(psutil.Process(pid)).encode() for pid in head.pids()]
    assert secret not in link
    assert not [text for text in seen if secret.encode() in text or token_in(link).encode() in text]


def test_a_browser_gets_live_pages_with_no_token_in_its_arguments(link, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    open_privately(link)
    (file,) = opened
    assert token_in(link) not in file
    assert stat.S_IMODE(Path(urlsplit(file).path).stat().st_mode) == 0o600

    downloads.require(tools.READY)
    with browser.launch() as chromium:
        page, refused = chromium.new_page(), []
        page.on("response", lambda reply: reply.status == 403 and refused.append(reply.url))
        with page.expect_websocket() as opening:
            page.goto(file)
        opening.value.wait_for_event("framereceived")
        page.get_by_role("link", name="Info").first.click()
        page.get_by_role("link", name="Logs").first.click()
        page.get_by_text("Register worker").first.wait_for()
        assert (refused, page.context.cookies()) == ([], [])


def test_the_tunnel_works_in_a_process_with_many_open_files(cluster, secret, many_open_files):
    with Session(cluster.connection) as session, dashboard_tunnel(session) as port:
        plain = f"http://127.0.0.1:{port}/status"
        assert [visit(each)[0] for each in (with_token(plain, secret), plain)] == [200, 403]


@pytest.mark.parametrize(("guard_is_first", "page"), [(True, "sitemap.json"), (False, "status")])
def test_the_port_is_never_open_while_it_starts(make_cluster, tmp_path, guard_is_first, page):
    """The request waits from the moment that the port is bound, and another preload holds up the start."""
    gate, slow = tmp_path / "gate", tmp_path / "slow.py"
    slow.write_text(SLOW_PRELOAD.format(gate=str(gate)))
    cluster = make_cluster(0, dask={"distributed.scheduler.preload": [str(slow)]})
    folder = cluster.node("head", 0).folder
    plan = folder.read_plan()
    folder.dask_config.write_text(json.dumps(plan.dask))
    flag = f"--preload={HTTP_GUARD}"
    arguments = plan.scheduler.arguments
    if not guard_is_first:
        arguments = [*(each for each in arguments if each != flag), flag]

    def connection():
        with suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", cluster.endpoints.dashboard_port), 60)

    env = environment(plan.env | {"PYTHONPATH": folder.agent, "TMPDIR": tmp_path})
    with subprocess.Popen([sys.executable, *arguments], env=env) as scheduler:
        try:
            with eventually(connection) as early:
                early.sendall(f"GET /{page} HTTP/1.1\r\nHost: head\r\n\r\n".encode())
                assert early.recv(100).startswith(b"HTTP/1.1 403")
            gate.touch()
            # A scheduler of the same stack takes the same links.
            plain = f"http://127.0.0.1:{cluster.endpoints.dashboard_port}/status"
            link = with_token(plain, secret_of(folder.key("worker").read_bytes()))
            eventually(lambda: visit(link)[0] == 200)
        finally:
            scheduler.kill()


@pytest.mark.parametrize("process", HTTP_ROUTES)
def test_the_config_keeps_dasks_routes_or_the_users(process):
    def section(given):
        config = resident_config(valid_settings(dask={f"distributed.{process}": given}), on_gpu=False)
        return config["distributed"][process], without_node_modules(config)["distributed"][process]

    usual = dask.config.get(f"distributed.{process}.http.routes")
    assert section({})[0] == {"http": {"routes": [HTTP_GUARD, *usual]}, "preload": [HTTP_GUARD]}
    own = {"http": {"routes": ["mine"]}, "preload": ["a"], "preload-argv": [["--flag"]]}
    guarded = {
        "http": {"routes": [HTTP_GUARD, "mine"]},
        "preload": [HTTP_GUARD, "a"],
        "preload-argv": [[], ["--flag"]],
    }
    assert section(own) == (guarded, own)


def test_the_config_for_peoples_own_processes_names_nothing_in_the_zip():
    own = {"preload": ["a"], "preload-argv": [["--flag"]]}
    config = without_node_modules(
        resident_config(valid_settings(dask={"distributed.client": own}), on_gpu=True)
    )
    assert PACKAGE_IN_ZIP not in json.dumps(config)
    assert config["distributed"]["client"] == own
