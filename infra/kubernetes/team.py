"""Gateway and the hub, as resources."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pulumi

from daskup.infra.deployment import Deployment, Request
from daskup.infra.kubernetes.dynamic import GatewayClusters, Homes, Passwords
from daskup.infra.kubernetes.ground import Ground
from daskup.infra.resources import OwnResource
from daskup.k8s.team import gateway, hub
from daskup.k8s.team.charts import GATEWAY_CHART, HUB_CHART, Chart, Values
from daskup.k8s.team.launch import Team
from daskup.record import GatewayAccess, HubAccess
from daskup.settings import Settings
from daskup.settings.team import people_with_passwords, worker_cap
from daskup.targets.kubernetes import team_layout
from daskup.targets.kubernetes.access import Access

_ACCOUNTS = (team_layout.ONE_OFF_ACCOUNT, team_layout.LASTING_ACCOUNT)
# Enough for smoke to see data move.
_COMMAND_WORKERS = 2


def team_costs(settings: Settings) -> list[str]:
    section = settings.jupyterhub
    costs = {
        "Gateway's three small pods": settings.gateway.enabled,
        "the hub's two small pods and its volume": section.enabled,
        "people's homes": section.enabled,
        "the hub's load balancer": section.enabled and section.public_host and not section.has_ingress,
    }
    return [cost for cost, applies in costs.items() if applies]


def with_team(
    deployment: Deployment, request: Request, team: Team, ground: Ground, after: Sequence[pulumi.Resource]
) -> Deployment:
    settings, names = team.settings, team.names
    people = people_with_passwords(settings)
    # One password serves both of the stack's accounts.
    passwords = Passwords(f"{request.name}-passwords", request.opts, names=[_ACCOUNTS[0], *people]).passwords
    builder = _Builder(request, team, ground, passwords)
    releases, outputs = [], {}
    record: dict[str, pulumi.Output[Any]] = {}
    if settings.jupyterhub.enabled:
        section = settings.jupyterhub
        releases.append(builder.hub(after))
        outputs["hubUrl"] = hub.hub_url(section)
        public_url = outputs["hubUrl"] if section.public_host else None
        record["hub"] = pulumi.Output.from_input(
            HubAccess(public_url=public_url, has_oauth=bool(section.oauth.provider))
        )
    if settings.gateway.enabled:
        releases.append(builder.gateway([*after, *releases]))
        host, prefix = (
            team_layout.traefik_host(names),
            team_layout.gateway_prefix(settings.jupyterhub.enabled),
        )
        outputs |= {"gatewayAddress": f"http://{host}{prefix}", "gatewayProxyAddress": f"gateway://{host}:80"}
        record["gateway"] = passwords.apply(lambda known: _access(deployment, team, known[_ACCOUNTS[0]]))
    revisions = [
        each.status.apply(lambda status: f"{status.namespace}/{status.revision:g}") for each in releases
    ]
    return replace(
        deployment,
        team=record,
        team_run=pulumi.Output.unsecret(pulumi.Output.all(*revisions).apply(" ".join)),
        outputs={
            **deployment.outputs,
            **{name: pulumi.Output.from_input(value) for name, value in outputs.items()},
            "passwords": passwords.apply(lambda known: {name: known[name] for name in people}),
        },
    )


def _access(deployment: Deployment, team: Team, password: str) -> GatewayAccess:
    settings, section = team.settings, team.settings.gateway
    workers = section.command_workers or min(_COMMAND_WORKERS, worker_cap(settings, team.site.workers))
    versions = {} if section.images else deployment.expected.versions
    return GatewayAccess(
        release=team_layout.gateway_release(team.names),
        prefix=team_layout.gateway_prefix(settings.jupyterhub.enabled),
        password=password,
        expected=deployment.expected.model_copy(update={"workers": workers, "versions": versions}),
        start_seconds=settings.start_seconds,
    )


class _Builder:
    def __init__(
        self, request: Request, team: Team, ground: Ground, passwords: pulumi.Output[dict[str, str]]
    ) -> None:
        self._request, self._team, self._ground, self._passwords = request, team, ground, passwords

    def hub(self, after: Sequence[pulumi.Resource]) -> Any:
        request, team, ground = self._request, self._team, self._ground
        section = team.settings.jupyterhub
        files = self._secret(hub.FILES, lambda tls, env: hub.notebook_files(team, tls, env), after)
        disks = [ground.make(request, part, each, after) for part, each in ground.home_objects.items()]
        # Removed after the hub, which leaves people's servers running.
        homes = self._sweeper(
            Homes,
            "homes",
            [*after, *disks, files],
            kept=not section.delete_homes,
            zone=ground.home_zone,
            people=list(section.people),
        )
        digests = self._passwords.apply(lambda known: _digests(known, set(section.people) & set(known)))
        values = hub.hub_values(team, digests)
        is_secret = bool(section.oauth.client_secret or section.tls_key)
        return self._release("hub", HUB_CHART, team_layout.HUB_RELEASE, values, is_secret, [homes])

    def gateway(self, after: Sequence[pulumi.Resource]) -> Any:
        request, team, ground = self._request, self._team, self._ground
        logins = self._passwords.apply(
            lambda known: json.dumps(
                _digests(known | dict.fromkeys(_ACCOUNTS, known[_ACCOUNTS[0]])), sort_keys=True
            )
        )
        secret = team.secret(gateway.LOGINS, {"digests.json": logins})
        needed = [
            ground.make(request, gateway.LOGINS, secret, after),
            self._secret(gateway.FILES, lambda _, env: team.launch_files(team.plan().dask, env), after),
            *(
                ground.make(request, part, each, after)
                for part, each in gateway.gateway_policies(team).items()
            ),
        ]
        # Clusters are ended before Gateway is, and again after it for any that were started in between.
        last = self._sweeper(GatewayClusters, "late-gateway-clusters", needed)
        values = gateway.gateway_values(team, pulumi.Output.unsecret(logins.apply(_sha256)))
        release = self._release(
            "gateway", GATEWAY_CHART, team_layout.gateway_release(team.names), values, False, [last]
        )
        self._sweeper(GatewayClusters, "gateway-clusters", [release])
        return release

    def _secret(
        self,
        part: str,
        files_of: Callable[[dict[str, str], dict[str, Any]], dict[str, str]],
        after: Sequence[pulumi.Resource],
    ) -> pulumi.Resource:
        request = self._request
        both = pulumi.Output.all(request.tls_files, pulumi.Output.from_input(dict(request.late_env)))
        files: pulumi.Output[Any] = pulumi.Output.secret(both.apply(lambda known: files_of(*known)))
        return self._ground.make(request, f"{part}-secret", self._team.secret(part, files), after)

    def _sweeper(
        self, kind: type[OwnResource], part: str, after: Sequence[pulumi.Resource], **properties: Any
    ) -> OwnResource:
        request, names = self._request, self._team.names
        opts = request.opts.merge(pulumi.ResourceOptions(depends_on=[*self._ground.foundations, *after]))
        access = self._ground.access.apply(Access.for_resources)
        return kind(
            f"{request.name}-{part}",
            opts,
            access=access,
            namespace=names.namespace,
            cluster=names.cluster,
            **properties,
        )

    def _release(
        self,
        part: str,
        chart: Chart,
        name: str,
        values: Values,
        is_secret: bool,
        after: Sequence[pulumi.Resource],
    ) -> Any:
        from pulumi_kubernetes.helm.v3 import Release

        request = self._request
        return Release(
            f"{request.name}-{part}",
            name=name,
            namespace=self._team.names.namespace,
            chart=chart.name,
            version=chart.version,
            repository_opts={"repo": chart.repository},
            values=pulumi.Output.secret(values) if is_secret or request.has_secrets else values,
            # Our own wait says what is wrong, where Helm's would only time out.
            skip_await=True,
            max_history=3,
            timeout=round(self._team.settings.start_seconds),
            opts=self._ground.options(request, after, delete_before_replace=True),
        )


def _digests(passwords: Mapping[str, str], names: Iterable[str] | None = None) -> dict[str, str]:
    return {name: _sha256(passwords[name]) for name in (passwords if names is None else names)}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
