"""`DaskCluster`."""

import os
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any

import pulumi

from daskup.client.known_stacks import note_deployment
from daskup.errors import Problem, SettingsError
from daskup.infra.awaited import AwaitedValues
from daskup.infra.config import StackConfig, unused_settings, with_stack_limits
from daskup.infra.provisioner import Provisioner, Request, client_credentials, list_price
from daskup.infra.resources import Certificates, Ready, Results, TeamReady
from daskup.plan import client_config
from daskup.program_variables import NEEDS_PRICE, NEEDS_STORE, PRIVATE_STATE, SETTINGS_MARKER, leave_marker
from daskup.record import Connection
from daskup.settings.model import Settings
from daskup.settings.parse import Findings, parse_settings
from daskup.settings.passthrough import env_text

_PRIVATE_STATE_WARNING = (
    "This stack is kept in your private state, where CI and colleagues cannot see it or destroy it, and "
    "where it is lost with this machine. Move it to a shared backend with `daskup move-state URL`."
)


class DaskCluster(pulumi.ComponentResource):
    """A Dask cluster with mutual TLS, whose every worker has computed a known answer.

    The settings are those of the `daskup` config namespace, as a mapping or as keywords. Values
    may be other resources' outputs. The stack's time limits apply unless they are given here.
    Export its `outputs`, by which commands and notebooks find the cluster.
    """

    scheduler_address: pulumi.Output[str]
    dashboard_url: pulumi.Output[str]
    connection: pulumi.Output[dict[str, Any]]
    # All of them, under the names that `daskup.connect` expects a stack to export.
    outputs: dict[str, pulumi.Output[Any]]

    def __init__(
        self,
        name: str,
        args: Mapping[str, Any] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings_by_keyword: Any,
    ) -> None:
        config = args if isinstance(args, StackConfig) else StackConfig()
        raw, late_env = _split_outputs(with_stack_limits({**(args or {}), **settings_by_keyword}))
        awaited = AwaitedValues()
        settings, provisioner, warnings = _validate(awaited.resolve(raw), config.problems, opts)
        super().__init__("daskup:index:DaskCluster", name, None, opts)
        for warning in (*warnings, *unused_settings(settings)):
            pulumi.log.warn(warning, self)
        pulumi.log.info(provisioner.describe(), self)

        children = pulumi.ResourceOptions(parent=self, depends_on=awaited.sources)
        # Even with no standing cluster just now, since they may have the key from an earlier one.
        holders = sorted(settings.jupyterhub.people) if settings.jupyterhub.enabled else None
        certificates = Certificates(f"{name}-certificates", children, holders=holders)
        has_secrets = awaited.has_secrets or bool(config.secret_keys - {"env"})
        resolve_results: Callable[[pulumi.Output[pulumi.Resource]], None]
        results: pulumi.Output[pulumi.Resource]
        results, resolve_results = pulumi.deferred_output()
        request = Request(name, certificates.files, late_env, has_secrets, children, settings, results)
        try:
            deployment = provisioner.declare(request)
        except Exception as error:  # Pulumi would wait for ever for the resources that come after `Results`.
            resolve_results(pulumi.Output.from_input(_failing(error)))
            raise

        price = {"hourlyPrice": settings.hourly_price} if settings.hourly_price else {}
        if not pulumi.runtime.is_dry_run():
            note_deployment(f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}")

        def record(values: dict[str, Any]) -> dict[str, Any]:
            return Connection(
                stack=pulumi.get_stack(),
                target=settings.target,
                address=values["address"] or None,
                locator=values["locator"] | price,
                credentials=client_credentials(values["files"]),
                expected=deployment.expected,
                dask=client_config(settings, on_gpu=deployment.expected.engine == "cudf"),
                gateway=values.get("gateway"),
                hub=values.get("hub"),
            ).to_output()

        self.scheduler_address = deployment.scheduler_address
        self.dashboard_url = deployment.dashboard_url
        # An `up` that the guard refuses must not export keys that the nodes do not have.
        guarded = pulumi.Output.all(certificates.files, *(guard.urn for guard in request.guards))
        parts = {
            "files": guarded.apply(lambda known: known[0]),
            "address": deployment.scheduler_address,
            "locator": deployment.locator,
        }

        def with_private_locator(known: dict[str, Any]) -> dict[str, Any]:
            return known | {"locator": {**known["locator"], **deployment.private_locator}}

        # It leaves out the hub, whose failure must not keep the cluster from starting.
        of_cluster = pulumi.Output.all(**parts).apply(record)
        keeper = Results(
            f"{name}-results",
            children.merge(pulumi.ResourceOptions(depends_on=[*request.guards, *deployment.store_resources])),
            record=of_cluster,
            connection=of_cluster.apply(with_private_locator),
            keep=settings.keep_results,
            store=pulumi.Output.concat(settings.target, " ", deployment.store),
        )
        resolve_results(pulumi.Output.from_input(keeper))
        self.connection = pulumi.Output.secret(
            pulumi.Output.all(**parts, **deployment.hub_parts).apply(record)
        )
        for_deployer = self.connection.apply(with_private_locator)
        timeout = settings.start_seconds
        if settings.verify and deployment.run is not None:
            Ready(f"{name}-ready", children, connection=for_deployer, run=deployment.run, timeout=timeout)
        if settings.verify and deployment.hub_run is not None:
            TeamReady(
                f"{name}-team-ready",
                children,
                connection=for_deployer,
                run=deployment.hub_run,
                timeout=timeout,
            )
        self.outputs = {
            "schedulerAddress": self.scheduler_address,
            "dashboardUrl": self.dashboard_url,
            "connection": self.connection,
            **deployment.outputs,
        }
        # Where a start may fall back on another place, the target knows the address only afterwards.
        self.scheduler_address = self.outputs["schedulerAddress"]
        self.register_outputs(self.outputs)


async def _failing(error: Exception) -> pulumi.Resource:
    raise error


def _split_outputs(raw: dict[str, Any]) -> tuple[dict[str, Any], dict[str, pulumi.Output[Any]]]:
    env = raw.get("env")
    if not isinstance(env, Mapping):
        return raw, {}
    late = {name: value.apply(env_text) for name, value in env.items() if isinstance(value, pulumi.Output)}
    return raw | {"env": {**env, **dict.fromkeys(late, "")}}, late


def _validate(
    raw: Mapping[str, Any], problems: list[Problem], opts: pulumi.ResourceOptions | None
) -> tuple[Settings, Provisioner, list[str]]:
    settings, findings = parse_settings(raw)
    findings.problems[:0] = problems
    provisioner = None
    if "daskup:target" not in findings.unreadable:
        provisioner = _provisioner(settings, findings, opts)
    if provisioner:
        findings.add(list(_problems_for_job(settings, provisioner)))
    if findings.problems or provisioner is None:
        leave_marker(SETTINGS_MARKER)
        # Pulumi prints this without a traceback and fails. A program that ended well would delete everything.
        raise pulumi.RunError(str(SettingsError(findings.problems)))
    if os.environ.get(PRIVATE_STATE) and settings.traits.needs_durable_state:
        findings.warnings.append(_PRIVATE_STATE_WARNING)
    return settings, provisioner, findings.warnings


def _problems_for_job(settings: Settings, provisioner: Provisioner) -> Iterator[Problem]:
    """What would make `run --up` refuse its job once the cluster is billing."""
    if os.environ.get(NEEDS_PRICE) and not (settings.hourly_price or list_price(provisioner)):
        fix = "set it to what the whole cluster costs an hour, or use --timeout"
        yield Problem("daskup:hourlyPrice", "is needed for --max-cost, as no list price is known", fix)
    if os.environ.get(NEEDS_STORE) and settings.workers == 0 and not settings.traits.is_this_machine:
        fix = "give the stack workers, or leave out --detach"
        yield Problem("daskup:workers", "is 0, so nothing keeps the results of a job with --stop-after", fix)


def _provisioner(
    settings: Settings, findings: Findings, opts: pulumi.ResourceOptions | None
) -> Provisioner | None:
    """A target is imported only when it is used, since it may need an SDK of its own."""
    try:
        module = import_module(f"daskup.infra.{settings.target}.provisioner")
    except ModuleNotFoundError as error:
        fix = f"install daskup with its {settings.traits.extra} extra in the project's .venv"
        findings.add([Problem("daskup:target", f"needs {error.name}, which is not installed", fix)])
        return None
    provisioner: Provisioner | None = module.preflight(settings, findings, opts)
    return provisioner
