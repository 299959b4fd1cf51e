"""Calls to Google's APIs as gcloud's account, which is also the one that reaches the Kubernetes."""

import json
import subprocess
import urllib.request
from collections.abc import Mapping
from typing import Any

import urllib3

from daskup.backends.kubernetes.access import GKE_PLUGIN, GKE_PLUGIN_ADVICE
from daskup.backends.kubernetes.api import ApiError

_RETRIES = urllib3.Retry(
    total=3,
    backoff_factor=0.5,
    allowed_methods=None,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
)
PARALLEL_CALLS = 16


class GoogleService:
    def __init__(self, service: str) -> None:
        self._host = f"{service}.googleapis.com"
        self._token = ""
        proxy = None if urllib.request.proxy_bypass(self._host) else urllib.request.getproxies().get("https")
        options: dict[str, Any] = {"retries": _RETRIES, "maxsize": PARALLEL_CALLS}
        options["timeout"] = urllib3.Timeout(connect=10, read=60)
        self._pool = urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)

    def call(
        self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """A refusal raises ApiError with its status."""
        for is_retry in (False, True):
            if is_retry or not self._token:  # A token lasts an hour.
                self._token = _access_token()
            signed = {**(headers or {}), "Authorization": f"Bearer {self._token}"}
            try:
                reply = self._pool.request(method, f"https://{self._host}/{path}", body=body, headers=signed)
            except urllib3.exceptions.HTTPError as error:
                raise ApiError(
                    0, f"{self._host} does not answer: {getattr(error, 'reason', error)}"
                ) from None
            if reply.status != 401:
                break
        if reply.status < 300:
            return reply.data
        try:
            message = json.loads(reply.data)["error"]["message"]
        except (ValueError, KeyError, TypeError):
            message = f"{reply.status} {reply.data[:200].decode(errors='replace')}"
        raise ApiError(reply.status, f"Google said: {message}")


def _access_token() -> str:
    """The auth plugin prints gcloud's own access token, which every Google API takes."""
    try:
        done = subprocess.run(
            [GKE_PLUGIN], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, check=True
        )
        return str(json.loads(done.stdout)["status"]["token"])
    except (OSError, subprocess.SubprocessError, KeyError, ValueError) as error:
        said = str(getattr(error, "stderr", None) or error).strip().rstrip(".")
        raise ApiError(401, f"Cannot sign in to Google: {said}. To fix it, {GKE_PLUGIN_ADVICE}.") from None
