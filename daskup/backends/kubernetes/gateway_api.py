"""Gateway's own API, as one of the stack's accounts. It needs no dask-gateway package."""

import base64
import http.client
import json
from typing import Any

from daskup.errors import ClusterError
from daskup.record import GatewayAccess

Reply = dict[str, Any]


class GatewayApi:
    def __init__(self, proxy: str, access: GatewayAccess, account: str) -> None:
        self._proxy = proxy
        self._root = f"{access.prefix}/api/v1/clusters/"
        self._login = base64.b64encode(f"{account}:{access.password}".encode()).decode()

    def clusters(self) -> list[Reply]:
        """Those that start or run, the newest first."""
        return sorted(self._call("GET").values(), key=lambda each: -each["start_time"])

    def create(self) -> str:
        return str(self._call("POST", body={"cluster_options": {}})["name"])

    def describe(self, name: str) -> Reply:
        """For a moment after its creation, Gateway does not know a cluster."""
        return self._call("GET", name, if_missing={"name": name, "status": "UNKNOWN"})

    def scale(self, name: str, workers: int) -> None:
        self._call("POST", f"{name}/scale", {"count": workers})

    def shut_down(self, name: str) -> None:
        self._call("DELETE", name)

    def _call(
        self, method: str, path: str = "", body: Reply | None = None, if_missing: Reply | None = None
    ) -> Reply:
        server = http.client.HTTPConnection(self._proxy, timeout=40)
        headers = {"Authorization": f"Basic {self._login}", "Content-Type": "application/json"}
        try:
            server.request(method, self._root + path, json.dumps(body) if body else None, headers)
            response = server.getresponse()
            text = response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise ClusterError(f"Gateway does not answer: {error}") from None
        finally:
            server.close()
        if response.status == 401:
            raise ClusterError("Gateway refused the stack's password. Read the outputs again.")
        if response.status == 404 and if_missing and text.startswith("{"):
            return if_missing
        if response.status >= 300:
            raise ClusterError(f"Gateway said: {response.status} {text.strip()[:500]}")
        reply: Reply = json.loads(text or "{}")
        return reply
