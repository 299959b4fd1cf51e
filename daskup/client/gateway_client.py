"""`daskup.gateway`."""

from contextlib import ExitStack
from typing import Any

import dask.config

from daskup.backends.kubernetes.hub_layout import ONE_OFF_ACCOUNT
from daskup.backends.kubernetes.hub_tunnels import HubTunnels
from daskup.client.dask_client import import_gateway_package, not_set_by_user
from daskup.client.gateway_clusters import access_of
from daskup.client.locate import Outputs, find_connection
from daskup.errors import UsageError

# A cluster outlives the Gateway object that made it, so tunnels stay for as long as the process.
_TUNNELS = ExitStack()
_PROXIES: dict[str, str] = {}


def gateway(
    stack: str | None = None,
    *,
    outputs: Outputs | None = None,
    user: str | None = None,
    password: str | None = None,
) -> Any:
    """A `dask_gateway.Gateway` for the stack, through a tunnel.

    Give your `user` and `password` for clusters under your own name. Otherwise they are the stack's,
    which `daskup stop` ends.
    """
    if (user is None) != (password is None):
        raise UsageError("Give both `user` and `password`, or neither.")
    connection = find_connection(stack, outputs)
    access, package = access_of(connection), import_gateway_package()
    if access.release not in _PROXIES:
        _PROXIES[access.release] = _TUNNELS.enter_context(HubTunnels(connection).to_gateway())
        dask.config.set(dict(not_set_by_user(connection.dask)))
    # Its client ignores no_proxy, and would hand a proxy the password that is meant for the tunnel.
    dask.config.set({"gateway.http-client.proxy": False})
    proxy = _PROXIES[access.release]
    auth = package.BasicAuth(user or ONE_OFF_ACCOUNT, access.password if password is None else password)
    return package.Gateway(f"http://{proxy}{access.prefix}", f"gateway://{proxy}", auth=auth)
