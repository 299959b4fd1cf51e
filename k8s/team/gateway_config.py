"""Runs in Gateway's API server, after the chart's own configuration. It travels there as source."""

import hashlib
import hmac
import json
import os
from typing import Any

from aiohttp import BasicAuth, web
from dask_gateway_server.auth import Authenticator, JupyterHubAuthenticator, unauthorized
from dask_gateway_server.models import User
from dask_gateway_server.options import Options, Select


class PasswordLogin(Authenticator):
    """Passwords are long and random, so a fast hash protects them."""

    async def authenticate(self, request: web.Request) -> User:
        try:
            given = BasicAuth.decode(request.headers.get("Authorization", ""))
        except ValueError:
            raise unauthorized("Basic") from None
        known = json.loads(os.environ["DASKUP_LOGINS"]).get(given.login, "")
        if not hmac.compare_digest(known, hashlib.sha256(given.password.encode()).hexdigest()):
            raise unauthorized("Basic")
        return User(given.login)


class HubOrPasswordLogin(JupyterHubAuthenticator, PasswordLogin):
    async def authenticate(self, request: web.Request) -> User:
        if not request.headers.get("Authorization", "").startswith("jupyterhub "):
            return await PasswordLogin.authenticate(self, request)
        try:
            return await super().authenticate(request)
        except web.HTTPInternalServerError as error:
            # That is Gateway's word for a token that the hub refuses.
            raise unauthorized("jupyterhub") if error.reason.startswith("Permission") else error from None


def configure(c: Any, text: str) -> None:
    settings = json.loads(text)
    c.DaskGateway.authenticator_class = HubOrPasswordLogin if settings["hasHub"] else PasswordLogin
    c.KubeClusterConfig.update(settings["cluster"])
    # Each choice is a name for some overrides, so nobody can ask for more than is listed.
    fields = [
        Select(field, list(choices.items()), default="default", label=field.title())
        for field, choices in settings["choices"].items()
    ]
    c.Backend.cluster_options = Options(*fields, handler=lambda chosen: {**chosen.image, **chosen.size})
