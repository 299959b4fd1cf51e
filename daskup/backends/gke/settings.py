"""The keys under `daskup:gke`."""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from pydantic import PlainValidator

from daskup.backends.gke import machines as gke_machines
from daskup.backends.gke import maintenance, networks
from daskup.backends.gke.machines import Accelerator, Machine
from daskup.errors import Problem
from daskup.settings.passthrough import parse_map
from daskup.settings.ranges import Cidrs
from daskup.settings.section import Section, config_path, fold
from daskup.settings.values import (
    UNKNOWN,
    BadValueError,
    DiskGiB,
    Flag,
    OneOf,
    Spot,
    WholeNumber,
    matching,
    parse_choices,
    parse_flag,
)

_GPU_SETTINGS = ("gpu_type", "gpus_per_node", "driver", "driver_version")
_LEAST_DISK_GIB = 50
_RangeName = Annotated[str, PlainValidator(networks.parse_range_name)]


class Bucket(NamedTuple):
    name: str
    writable: bool


def gke_path(field: str) -> str:
    return config_path("gke", field)


def _parse_bucket(value: object) -> str:
    name = value.removeprefix("gs://").removesuffix("/") if isinstance(value, str) else value
    return matching(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]", "a bucket's name", "my-data, with no path")(name)


def _parse_buckets(value: object) -> tuple[Bucket, ...]:
    buckets: dict[str, Bucket] = {}
    for entry in value if isinstance(value, list | tuple) else [value]:
        given = entry if isinstance(entry, dict) else {"name": entry}
        fields = {fold(str(key)): each for key, each in given.items()}
        if fields.keys() - {"writable"} != {"name"}:
            fix = "write my-data, or {name: my-data, writable: true}"
            raise BadValueError(f"{entry!r} is not a bucket", fix)
        bucket = Bucket(_parse_bucket(fields["name"]), parse_flag(fields.get("writable", False)))
        if buckets.setdefault(bucket.name, bucket) != bucket and bucket.name != UNKNOWN:
            raise BadValueError(f"has {bucket.name} both as writable and not", "keep one of the two")
    return tuple(buckets.values())


def _parse_labels(value: object) -> dict[str, str]:
    labels = parse_map(value)
    for key, text in labels.items():
        if not isinstance(text, str):
            raise BadValueError(f"the value of {key} is not text", "put it in quotes")
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={text}"):
            raise BadValueError(f"Google refuses {key}: {text}", "use small letters, digits, _ and -")
    return labels


def _parse_home_disks(value: object) -> dict[str, str]:
    claim = matching(r"claim-[a-z0-9-]{1,57}", "a home's name", "claim-ada, as `destroy` printed it")
    disk = matching(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", "a disk's name", "pvc-1234, as `destroy` printed it")
    return {claim(name): disk(each) for name, each in parse_map(value).items()}


class GkeSettings(Section):
    machine_type: Annotated[Machine, PlainValidator(gke_machines.parse_machine)] | None = None
    """Any one of this, `gpuType` and `gpusPerNode` is enough.
    Default: [the GPU's](gke.md#machines); `e2-standard-4` with `gpu: none`."""
    gpu_type: Annotated[
        tuple[Accelerator, ...], PlainValidator(parse_choices(gke_machines.parse_accelerator))
    ] = ()
    """One of [these](gke.md#machines), or [a list to fall back on](scaling.md#when-gpus-are-sold-out).
    `t4`, `l4`, `a100`, `a100-80gb` and `h100` work too.
    Default: the machine's, or `nvidia-tesla-t4`."""
    gpus_per_node: Annotated[int, PlainValidator(WholeNumber(1, 16))] | None = None
    """Each gets a worker.
    Default: the machine's."""
    spot: Spot = False
    """Spot nodes for the workers. Schedulers and GPU notebooks get an on-demand pool, of the smallest
    machine with the same GPU. With `prefer`, on-demand nodes stand in where there are no spot ones."""
    disk_size: DiskGiB = 100
    """Each node's disk, for the image and for spilling.
    Default: `100GiB`."""
    image_streaming: Flag = True
    """Starts pods before the pull ends. It works for public Docker Hub images and Artifact Registry."""

    driver: Annotated[str, PlainValidator(OneOf("daemonset", "managed"))] = "daemonset"
    """Who installs NVIDIA's driver: daskup's DaemonSet, or with `managed` GKE."""
    driver_version: Annotated[str, PlainValidator(OneOf("latest", "default"))] = "latest"
    """Or `default`, which is refused with a CUDA 13 image, known by its name."""

    bucket: Annotated[str, PlainValidator(_parse_bucket)] | None = None
    """A bucket of yours, in place of the stack's own.
    Default: a new one."""
    buckets: Annotated[tuple[Bucket, ...], PlainValidator(_parse_buckets)] = ()
    """More buckets for tasks: `my-data` to read, `{name: my-data, writable: true}` to write too."""
    delete_bucket: Flag = False
    """Lets the stack delete its own bucket, with all that is in it, unless it holds results that were never
    fetched."""
    home_disks: Annotated[dict[str, str], PlainValidator(_parse_home_disks)] | None = None
    """The [homes](hub.md#homes) of an earlier hub."""

    network: Annotated[networks.NetworkName, PlainValidator(networks.parse_network)] | None = None
    """[A VPC of yours](company.md#on-gke), by name or as `projects/HOST/global/networks/NAME`. It
    needs `subnetwork`, and cannot be changed later.
    Default: a new one."""
    subnetwork: Annotated[networks.NetworkName, PlainValidator(networks.parse_subnetwork)] | None = None
    """For the nodes, in the zone's region. By name, or as `projects/HOST/regions/REGION/subnetworks/NAME`."""
    pod_range: _RangeName | None = None
    """The name of its secondary range for pods. A Shared VPC needs it.
    Default: GKE adds one."""
    service_range: _RangeName | None = None
    """The name of its secondary range for Services.
    Default: GKE's own addresses."""
    authorized_networks: Cidrs = ()
    """IPv4 ranges that may reach the Kubernetes API, which always needs a login. They must include the
    deployer and every client.
    Default: everywhere."""
    maintenance_window: Annotated[
        maintenance.MaintenanceWindow | None, PlainValidator(maintenance.parse_maintenance_window)
    ] = maintenance.DEFAULT_WINDOW
    """When GKE may [upgrade the nodes](gke.md#changes), in UTC, such as `Mon-Fri 22:00-02:00`; or `any`.
    Default: `Sat 12:00-04:00`."""
    labels: Annotated[dict[str, str], PlainValidator(_parse_labels)] | None = None
    """For the cluster, its nodes and the bucket."""

    def machine(self, on_gpu: bool) -> Machine:
        if self.machine_type:
            return self.machine_type
        if not on_gpu:
            return gke_machines.parse_machine("e2-standard-4")
        return gke_machines.machine_with((*self.gpu_type, gke_machines.T4)[0], self.gpus_per_node)

    def choices(self) -> list["GkeSettings"]:
        """These settings once for each GPU type, the preferred first."""
        return [self.model_copy(update={"gpu_type": (each,)}) for each in self.gpu_type] or [self]

    def workers_per_node(self, on_gpu: bool) -> int:
        counts = self.machine(on_gpu).gpu_counts
        return self.gpus_per_node or counts[0] if on_gpu and counts else 1


def gke_conflicts(gke: GkeSettings, on_gpu: bool, images: list[str]) -> Iterator[Problem]:
    if not on_gpu:
        yield from _cpu_conflicts(gke)
    elif gke.machine_type and len(gke.gpu_type) > 1:
        what = f"carries one type of GPU, and {gke_path('gpu_type')} lists {len(gke.gpu_type)}"
        yield Problem(gke_path("machine_type"), what, "remove it, and each type gets its usual machine")
    else:
        yield from dict.fromkeys(
            problem for each in gke.choices() for problem in _gpu_conflicts(each, images)
        )
    if gke.disk_size < _LEAST_DISK_GIB:
        fix = f"write {_LEAST_DISK_GIB}GiB or more"
        yield Problem(gke_path("disk_size"), "is too small for GKE's reservation and the image", fix)
    if gke.bucket and gke.delete_bucket:
        what = f"applies only to the stack's own bucket, and {gke_path('bucket')} names yours"
        yield Problem(gke_path("delete_bucket"), what, "remove it")
    if gke.bucket != UNKNOWN and any(each.name == gke.bucket for each in gke.buckets):
        what = f"has {gke.bucket}, which as {gke_path('bucket')} is writable already"
        yield Problem(gke_path("buckets"), what, "remove it from the list")
    yield from _network_conflicts(gke)


def _network_conflicts(gke: GkeSettings) -> Iterator[Problem]:
    network, subnetwork = gke_path("network"), gke_path("subnetwork")
    if gke.network and gke.subnetwork:
        if len({gke.network.project, gke.subnetwork.project} - {None}) > 1:
            what = f"is in {gke.subnetwork.project}, and {network} in {gke.network.project}"
            yield Problem(subnetwork, what, "name a subnetwork of that network")
        if gke.pod_range == gke.service_range and gke.pod_range not in (None, UNKNOWN):
            yield Problem(gke_path("service_range"), "is the pods' range too", "name another, or remove it")
        elif gke.service_range and not gke.pod_range:
            what = f"is needed with {gke_path('service_range')}"
            yield Problem(gke_path("pod_range"), what, "name a secondary range of the subnetwork")
    elif gke.network:
        yield Problem(subnetwork, f"is needed with {network}", "name the one for the nodes")
    elif gke.subnetwork:
        yield Problem(network, f"is needed with {subnetwork}", "name the network that it belongs to")
    else:
        for name in ("pod_range", "service_range"):
            if getattr(gke, name):
                what = f"has no effect without {network} and {subnetwork}"
                yield Problem(gke_path(name), what, "remove it, or set those", (network, subnetwork))


def _cpu_conflicts(gke: GkeSettings) -> Iterator[Problem]:
    for name in _GPU_SETTINGS:
        if name in gke.model_fields_set:
            yield Problem(gke_path(name), "has no effect, as daskup:gpu is none", "remove it")
    if (machine := gke.machine(on_gpu=False)).has_built_in_gpus:
        what = f"{machine.name} bills for GPUs, and daskup:gpu is none"
        yield Problem(gke_path("machine_type"), what, "write one without, such as e2-standard-4")


def _gpu_conflicts(gke: GkeSettings, images: list[str]) -> Iterator[Problem]:
    machine = gke.machine(on_gpu=True)
    machine_path, type_path = gke_path("machine_type"), gke_path("gpu_type")
    wanted = gke.gpu_type[0] if gke.gpu_type else machine.accelerator or gke_machines.T4
    if machine.accelerator != wanted:
        what = f"{machine.name} cannot have an {wanted.name}"
        yield Problem(machine_path, what, f"write one such as {wanted.default_machine}, or remove it")
    elif gke.workers_per_node(on_gpu=True) not in machine.gpu_counts:
        counts = " or ".join(map(str, sorted(machine.gpu_counts)))
        what = f"is {gke.gpus_per_node}, but {machine.name} can only have {counts} of {wanted.name}"
        fix = f"write {counts}, or change {machine_path}"
        yield Problem(gke_path("gpus_per_node"), what, fix, (machine_path, type_path))
    elif gke_machines.needs_spot(machine) and not gke.spot:
        fix = f"write a3-highgpu-8g, or set {gke_path('spot')} to true"
        yield Problem(machine_path, f"Google has {machine.name} only as spot", fix, (gke_path("spot"),))
    image = next((each for each in images if re.search(r"cuda[-_:]?1[3-9]", each)), None)
    if gke.driver_version == "default" and image:
        what = f"is default, which can be R535, and the CUDA 13 of {image} needs R580"
        yield Problem(gke_path("driver_version"), what, "write latest, or use a CUDA 12 image")
