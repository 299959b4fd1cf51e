import socket
from contextlib import nullcontext
from types import SimpleNamespace

import dask.config
import pytest

from daskup.client import gateway_client


def test_gateways_password_goes_through_no_proxy(monkeypatch):
    with socket.socket() as proxy, socket.socket() as tunnel:
        for each in (proxy, tunnel):  # Both refuse, and the error says which was tried.
            each.bind(("127.0.0.1", 0))
        door = f"127.0.0.1:{tunnel.getsockname()[1]}"
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        stack = SimpleNamespace(gateway=SimpleNamespace(release="r", prefix="", password="p"), dask={})
        monkeypatch.setattr(gateway_client, "find_connection", lambda *_: stack)
        monkeypatch.setattr(
            gateway_client, "HubTunnels", lambda _: SimpleNamespace(to_gateway=lambda: nullcontext(door))
        )
        monkeypatch.setattr(gateway_client, "_PROXIES", {})
        with dask.config.set({"gateway.http-client.proxy": True}):
            gateway = gateway_client.gateway()
        with pytest.raises(OSError, match=door):
            gateway.list_clusters()
        gateway.sync(gateway._cleanup)
