"""Lets only requests with a token into the HTTP server of a scheduler or a worker.

Dask opens the port before it runs preloads, and goes on if one fails. So this module is named twice. As the
first of `http.routes` it refuses requests from the start. As a preload it puts the guard in place of that.
"""

import secrets
from pathlib import Path
from typing import Any

from distributed import Scheduler, Worker
from tornado import web
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import AnyMatches, Router, Rule

from ..wire import HANDLER_PREFIX
from .links import is_valid, secret_of

SECRET_HANDLER = f"{HANDLER_PREFIX}dashboard_secret"
_REFUSAL = """<!doctype html>
<title>daskup</title>
<p>Run <code>daskup dashboard</code> to open this cluster's dashboard.</p>
<p>If its link led here, that link has expired, or your daskup is older than the cluster's: upgrade it.</p>
"""


@web.stream_request_body  # Without this, Tornado would first read a stranger's upload into memory.
class Refusal(web.RequestHandler):
    def prepare(self) -> None:
        self.set_status(403)
        self.finish(_REFUSAL)

    def data_received(self, chunk: bytes) -> None:
        pass


class Guard(Router):
    """Takes the token off the path. Dask's links are relative, so a browser keeps sending it."""

    def __init__(self, application: web.Application, secret: str) -> None:
        self._application = application
        self._secret = secret

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> HTTPMessageDelegate | None:
        """Returning None passes the request on to Dask's own routes."""
        token, slash, page = request.path.removeprefix("/").partition("/")
        if not is_valid(token, self._secret):
            is_admitted = self._comes_from_admitted_page(request)
            return None if is_admitted else self._application.get_handler_delegate(request, Refusal)
        request.path = f"/{page}"
        request.uri = f"/{page}?{request.query}" if request.query else request.path
        if page:
            return None
        # Dask's own redirect is to an absolute path, which would lose the token.
        to_status = {"url": "status" if slash else f"{token}/status", "permanent": False}
        return self._application.get_handler_delegate(request, web.RedirectHandler, to_status)

    def _comes_from_admitted_page(self, request: HTTPServerRequest) -> bool:
        """A few of Dask's links climb above the token. A browser tells a page's path only to its own port."""
        return any(is_valid(part, self._secret) for part in request.headers.get("Referer", "").split("/"))


routes: list[tuple[str, type[web.RequestHandler], dict[str, Any]]] = [(r"/.*", Refusal, {})]


def dask_setup(server: Scheduler | Worker) -> None:
    application, secret = server.http_application, _secret(server.security)
    application.default_router.rules.insert(0, Rule(AnyMatches(), Guard(application, secret)))
    own = application.wildcard_router
    own.rules = [rule for rule in own.rules if rule.target is not Refusal]
    server.handlers[SECRET_HANDLER] = lambda: {"secret": secret}


def _secret(security: Any) -> str:
    """Every process of a stack has the workers' key. Gateway's scheduler has it under another name."""
    key: str | None = security.tls_worker_key or security.tls_scheduler_key
    if key is None:
        return secrets.token_hex(32)
    # Dask takes text of several lines for the key itself.
    return secret_of(key.encode() if "\n" in key else Path(key).read_bytes())
