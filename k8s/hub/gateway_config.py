"""Runs in Gateway's API server, after the chart's own configuration. It travels there as source."""

import hashlib
import hmac
import json
import os
from typing import TYPE_CHECKING, Any

from aiohttp import BasicAuth, web
from dask_gateway_server.auth import Authenticator, JupyterHubAuthenticator, unauthorized
from dask_gateway_server.backends.kubernetes import KubeBackend
from dask_gateway_server.models import Cluster, User
from dask_gateway_server.options import Options, Select
from traitlets import Unicode

if TYPE_CHECKING:  # In the server, that file's source comes before this one's.
    from daskup.node.dashboard.links import secret_of, with_token

# Gateway's client asks for the link once. It ends with the cluster, whose key is its own.
_GATEWAY_LINK_SECONDS = 365 * 24 * 3600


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


class GuardedCluster(Cluster):
    def to_dict(self, full: bool = True) -> dict[str, Any]:
        described: dict[str, Any] = super().to_dict(full)
        if route := described["dashboard_route"]:
            described["dashboard_route"] = with_token(route, secret_of(self.tls_key), _GATEWAY_LINK_SECONDS)
        return described


class GuardedBackend(KubeBackend):
    """Gateway's proxy asks for no login. So the link that it tells a cluster's owner gets a token."""

    guard_flag = Unicode(config=True)

    async def get_cluster(self, cluster_name: str, wait: bool = False) -> Cluster | None:
        cluster = await super().get_cluster(cluster_name, wait)
        return cluster and self._with_link(cluster)

    async def list_clusters(self, username: str | None = None, statuses: Any = None) -> list[Cluster]:
        return [self._with_link(each) for each in await super().list_clusters(username, statuses)]

    def _with_link(self, cluster: Cluster) -> Cluster:
        """A cluster that was started before the upgrade has no guard."""
        is_guarded = self.guard_flag in cluster.config.get("scheduler_cmd", ())
        return GuardedCluster(**vars(cluster)) if is_guarded else cluster


def configure(c: Any, text: str) -> None:
    settings = json.loads(text)
    c.DaskGateway.authenticator_class = HubOrPasswordLogin if settings["hasHub"] else PasswordLogin
    c.DaskGateway.backend_class = GuardedBackend
    c.GuardedBackend.guard_flag = settings["guardFlag"]
    c.KubeClusterConfig.update(settings["cluster"])
    # Each choice is a name for some overrides, so nobody can ask for more than is listed.
    fields = [
        Select(field, list(choices.items()), default="default", label=field.title())
        for field, choices in settings["choices"].items()
    ]
    c.Backend.cluster_options = Options(*fields, handler=lambda chosen: {**chosen.image, **chosen.size})
