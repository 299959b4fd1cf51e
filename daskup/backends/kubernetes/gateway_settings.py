"""The keys under `daskup:gateway`."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import Field, PlainValidator

from daskup.backends.kubernetes.people import People
from daskup.backends.kubernetes.pod_values import Resources, parse_resources
from daskup.settings.passthrough import parse_map, parse_plain_data
from daskup.settings.section import Section, config_path
from daskup.settings.values import BadValueError, Duration, Flag, WholeNumber, parse_image

T = TypeVar("T")
# Pulumi sorts a map's keys, so the first choice cannot be the default.
DEFAULT_CHOICE = "default"
_Workers = Annotated[int, PlainValidator(WholeNumber(1, 10_000))]


def gateway_path(field: str) -> str:
    return config_path("gateway", field)


def _choices(parse: Callable[[object], T]) -> Callable[[object], dict[str, T]]:
    def parse_all(value: object) -> dict[str, T]:
        choices = {}
        for name, each in parse_map(value).items():
            try:
                choices[name] = parse(each)
            except BadValueError as error:
                raise BadValueError(f"in {name}, {error.what}", error.fix) from None
        return choices

    return parse_all


def _parse_size(value: object) -> Resources:
    if not isinstance(value, dict) or not value or {str(key).lower() for key in value} - {"cpu", "memory"}:
        raise BadValueError("only cpu and memory can be set", "write it like large: {cpu: 6, memory: 48Gi}")
    return parse_resources({"requests": value})


class GatewaySettings(Section):
    enabled: Flag = False
    """Installs the `dask-gateway` chart."""
    users: People = ()
    """People who get a password for Gateway. Those of the hub need not be listed."""
    images: Annotated[dict[str, str], PlainValidator(_choices(parse_image))] = Field(default_factory=dict)
    """More choices by name, for `new_cluster(image="NAME")`.
    Default: `default`: the stack's."""
    sizes: Annotated[dict[str, Resources], PlainValidator(_choices(_parse_size))] = Field(
        default_factory=dict
    )
    """More choices for the workers, such as `small: {cpu: 2, memory: 12Gi}`, for
    `new_cluster(size="small")`.
    Default: `default`: the stack's `resources`."""
    max_workers: _Workers | None = None
    """For each cluster.
    Default: all that `maxGpus` leaves: 3."""
    command_workers: _Workers | None = None
    """For the clusters that [daskup's commands](hub.md#with-no-standing-cluster) start.
    Default: 2."""
    idle_timeout: Duration | None = None
    """A task that waits for a worker counts as work, as does a script from `daskup run`.
    Default: the stack's."""
    max_lifetime: Duration | None = None
    """Kubernetes ends the scheduler then, and the workers with it.
    Default: the stack's."""
    values: Annotated[dict[str, Any], PlainValidator(parse_plain_data)] = Field(
        default_factory=dict, repr=False
    )
    """[Helm values](hub.md#helm-values)."""
