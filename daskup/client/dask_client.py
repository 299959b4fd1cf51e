"""`daskup.connect`."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import dask.config
from distributed import Client, Security

from daskup.client import versions
from daskup.client.cudf_client import prepare_cudf, tune_for_cudf
from daskup.client.dashboard import dashboard_secret
from daskup.client.gateway_clusters import cluster_for_now, needs_gateway
from daskup.client.locate import Outputs, find_connection
from daskup.client.session import Session
from daskup.errors import UsageError
from daskup.node.dashboard.links import with_token
from daskup.node.software import installed_versions
from daskup.record import Connection

_MISSING = object()


class ClusterClient(Client):
    """Closing this client also closes its tunnel, and restores Dask's earlier config."""

    def __init__(self, cleanup: ExitStack, source: object, secret: str | None, **options: Any) -> None:
        self.daskup_source = source  # For `%%daskup`.
        self._cleanup = cleanup
        self._dashboard_secret = secret
        super().__init__(**options)  # type: ignore[no-untyped-call]

    @property
    def dashboard_link(self) -> str | None:
        link = super().dashboard_link
        return link and with_token(link, self._dashboard_secret)

    async def _close(self, fast: bool = False) -> None:
        try:
            await super()._close(fast=fast)
        finally:
            self._cleanup.close()


def connect(
    stack: str | None = None,
    *,
    outputs: Outputs | None = None,
    check_versions: bool = True,
    **client_options: Any,
) -> Client:
    """Connect to a stack's cluster, by the stack's name or by its outputs (a JSON file or a mapping).

    Python, Dask and library versions are compared before any pickle is sent. The stack's Dask config
    applies while the client is open, except where you have set a key yourself. Other keywords go to
    `distributed.Client`. A stack with Gateway and no standing cluster starts one, which ends with the client.

    Another minor version of Python, another Dask, or another major version of NumPy or pandas raises
    VersionMismatchError, with the install line that fixes it. Smaller differences warn.

    Only a client that has a GPU and dask-cudf gets the `cudf` backend and daskup's tuning of it. That turns
    cuDF spilling on, without which the cluster's frames do not load, so connect before you use cuDF.
    """
    connection = find_connection(stack, outputs)
    if needs_gateway(connection):
        import_gateway_package()
    with ExitStack() as cleanup:
        connection = cleanup.enter_context(cluster_for_now(connection))
        session = cleanup.enter_context(Session(connection))
        cluster_versions = session.call("versions", wait=0)["scheduler"]
        if check_versions:
            versions.check_versions(installed_versions(), cluster_versions)
        has_cudf = prepare_cudf(connection.expected)
        cleanup.enter_context(dask.config.set(_config_for_this_machine(connection, has_cudf)))
        credentials = connection.credentials
        security = Security(
            require_encryption=True,
            tls_ca_file=credentials.authority,
            tls_client_cert=credentials.certificate,
            tls_client_key=credentials.key,
        )
        # Only the scheduler's port is sure to be within reach.
        options = {"direct_to_workers": False, **client_options}
        owned_by_client = ExitStack()
        client = ClusterClient(
            owned_by_client,
            (stack, outputs),
            dashboard_secret(session),
            address=session.address,
            security=security,
            **options,
        )
        owned_by_client.push(cleanup.pop_all())
        if has_cudf:
            tune_for_cudf(client, connection)
        return client


def _config_for_this_machine(connection: Connection, has_cudf: bool) -> dict[str, Any]:
    if has_cudf:
        return dict(not_set_by_user(dask.config.merge({"dataframe": {"backend": "cudf"}}, connection.dask)))
    config = dict(not_set_by_user(connection.dask))
    if config.get("dataframe.backend") == "cudf":
        del config["dataframe.backend"]
    return config


def import_gateway_package() -> Any:
    """Importing it also registers the gateway:// scheme with Dask."""
    try:
        return import_module("dask_gateway")
    except ModuleNotFoundError:
        raise UsageError("This needs Gateway's client. Install daskup with its gateway extra.") from None


def not_set_by_user(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    defaults = dask.config.merge(*dask.config.defaults)
    for key, value in config.items():
        dotted = prefix + key
        current = dask.config.get(dotted, _MISSING)
        if isinstance(value, Mapping) and isinstance(current, Mapping):
            yield from not_set_by_user(value, dotted + ".")
        elif current == dask.config.get(dotted, _MISSING, config=defaults):
            yield dotted, value
