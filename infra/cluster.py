"""`DaskCluster`."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pulumi

from daskup.errors import SETTINGS_MARKER_VARIABLE, Problem, SettingsError
from daskup.infra import local
from daskup.infra.config import StackConfig
from daskup.infra.deployment import Blueprint, Request
from daskup.infra.resources import Certificates, Ready
from daskup.plan import client_config
from daskup.record import Connection, Credentials
from daskup.settings import Findings, Settings, parse_settings

# Each holds the settings against its target and adds to the findings. It creates nothing.
_PLANNERS: dict[str, Callable[[Settings, Findings], Blueprint]] = {"local": local.LocalBlueprint}


class DaskCluster(pulumi.ComponentResource):
    """A Dask cluster with mutual TLS, whose every worker has computed a known answer.

    The settings are those of the `daskup` config namespace, as a mapping or as keywords. Values in `env`
    may be other resources' outputs.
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
        raw, late_env = _split_outputs({**(args or {}), **settings_by_keyword})
        settings, blueprint, warnings = _validate(raw, config.problems)
        super().__init__("daskup:index:DaskCluster", name, None, opts)
        for warning in warnings:
            pulumi.log.warn(warning, self)
        pulumi.log.info(blueprint.describe(), self)

        children = pulumi.ResourceOptions(parent=self)
        certificates = Certificates(f"{name}-certificates", children)
        has_secrets = bool(config.secret_keys - {"env"})
        deployment = blueprint.deploy(Request(name, certificates.files, late_env, has_secrets, children))

        def record(values: dict[str, Any]) -> dict[str, Any]:
            files = values["files"]
            return Connection(
                stack=pulumi.get_stack(),
                target=settings.target,
                address=values["address"],
                locator=values["locator"],
                credentials=Credentials(
                    authority=files["ca.crt"], certificate=files["client.crt"], key=files["client.key"]
                ),
                expected=deployment.expected,
                dask=client_config(settings, on_gpu=deployment.expected.engine == "cudf"),
            ).to_output()

        self.scheduler_address = deployment.scheduler_address
        self.dashboard_url = deployment.dashboard_url
        parts = pulumi.Output.all(
            files=certificates.files, address=deployment.scheduler_address, locator=deployment.locator
        )
        self.connection = pulumi.Output.secret(parts.apply(record))
        if settings.verify:
            Ready(f"{name}-ready", self.connection, deployment.run, settings.start_seconds, children)
        self.outputs = {
            "schedulerAddress": self.scheduler_address,
            "dashboardUrl": self.dashboard_url,
            "connection": self.connection,
        }
        self.register_outputs(self.outputs)


def _split_outputs(raw: dict[str, Any]) -> tuple[dict[str, Any], dict[str, pulumi.Output[Any]]]:
    env = raw.get("env")
    if not isinstance(env, Mapping):
        return raw, {}
    late = {name: value for name, value in env.items() if isinstance(value, pulumi.Output)}
    return raw | {"env": {**env, **dict.fromkeys(late, "")}}, late


def _validate(raw: Mapping[str, Any], problems: list[Problem]) -> tuple[Settings, Blueprint, list[str]]:
    settings, findings = parse_settings(raw)
    findings.problems[:0] = problems
    blueprint = None
    if settings.target not in _PLANNERS:
        what = f"{settings.target} is not available in this version of daskup"
        findings.add([Problem("daskup:target", what, f"write {' or '.join(_PLANNERS)}")])
    elif "daskup:target" not in findings.unreadable:
        blueprint = _PLANNERS[settings.target](settings, findings)
    if findings.problems or blueprint is None:
        if marker := os.environ.get(SETTINGS_MARKER_VARIABLE):
            Path(marker).touch()
        # Pulumi prints this without a traceback and fails. A program that ended well would delete everything.
        raise pulumi.RunError(str(SettingsError(findings.problems)))
    return settings, blueprint, findings.warnings
