"""What would otherwise fail only after minutes of `up`, or show only as pods that wait for ever."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress

import pulumi

from daskup.backends.gke.settings import GkeSettings, gke_path
from daskup.backends.kubernetes.access import GKE_PLUGIN, GKE_PLUGIN_ADVICE
from daskup.errors import Problem
from daskup.infra.gke.google_api import Google, GoogleError, get_as, only_warn
from daskup.infra.gke.network_checks import GivenNetwork, check_network
from daskup.infra.gke.quotas import check_quotas
from daskup.infra.gke.sizing import Pool, most_nodes, pools_of
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.values import UNKNOWN

_WHO_AM_I = ("openidconnect", "v1/userinfo")
_ROLES_BY_PERMISSION = {
    "container.clusters.create": "roles/container.admin",
    "iam.serviceAccounts.actAs": "roles/iam.serviceAccountUser",
    "iam.serviceAccounts.create": "roles/iam.serviceAccountAdmin",
    "resourcemanager.projects.setIamPolicy": "roles/resourcemanager.projectIamAdmin",
    "serviceusage.services.enable": "roles/serviceusage.serviceUsageAdmin",
}


def check(
    settings: Settings,
    project: str,
    zone: str,
    pools: list[Pool],
    network: GivenNetwork | None,
    provider: pulumi.ProviderResource | None,
    findings: Findings,
) -> list[str]:
    """Returns what it learnt on the way."""
    plugin_token = _plugin_token(findings)
    try:
        google = Google(provider)
    except GoogleError as error:
        findings.add([Problem("gcp", str(error), "sign in with `gcloud auth application-default login`")])
        return []
    notes = []
    with only_warn("the identity", findings):
        who = google.get(*_WHO_AM_I).get("email")
        notes.append(f"Signed in to Google Cloud as {who}.")
        if plugin_token and (other := get_as(plugin_token, *_WHO_AM_I).get("email")) != who:
            findings.warnings.append(
                f"Pulumi acts as {who}, but {GKE_PLUGIN} as {other}, who needs roles/container.admin too."
            )
    problems_before = len(findings.problems)
    with only_warn("the project", findings):
        findings.add(_project_problems(google, project, settings.gke))
    if len(findings.problems) > problems_before:
        return notes
    buckets = {each.name: "buckets" for each in settings.gke.buckets} | {settings.gke.bucket: "bucket"}
    for bucket, setting in buckets.items():
        if bucket and bucket != UNKNOWN:
            with only_warn(f"the bucket {bucket}", findings):
                findings.add(_bucket_problems(google, bucket, gke_path(setting)))
    if network:
        check_network(google, project, network, sum(most_nodes(settings, pools).values()), findings)
    with only_warn("the homes' disks", findings):
        for disk in (settings.gke.home_disks or {}).values():
            if google.find("compute", f"compute/v1/projects/{project}/zones/{zone}/disks/{disk}") is None:
                fix = "check it with `gcloud compute disks list`; a disk stays in its zone"
                findings.add([Problem(gke_path("home_disks"), f"{zone} has no disk {disk}", fix)])
    # On a new project these fail, since it is the stack that turns Compute Engine on.
    with only_warn("the zone and the quota", findings):
        choices = [pools_of(settings, each) for each in settings.gke.choices()]
        if problems := [
            problem for each in choices for problem in _zone_problems(google, project, zone, each)
        ]:
            findings.add(dict.fromkeys(problems))
            return notes
        found = [Findings() for _ in choices]
        for each, own in zip(choices, found, strict=True):
            check_quotas(google, settings, project, zone.rpartition("-")[0], each, own)
        # One type that the quotas allow is enough.
        problems = [problem for own in found for problem in own.problems]
        if all(own.problems for own in found):
            findings.add(problems)
        else:
            findings.warnings += [f"With one of the GPU types, {each.what}." for each in problems]
        findings.warnings += dict.fromkeys(warning for own in found for warning in own.warnings)
    return notes


def other_zones(
    provider: pulumi.ProviderResource | None, project: str, zone: str, pool: Pool, findings: Findings
) -> tuple[str, ...]:
    """Those of the region that offer the pool's machine and GPU."""
    with only_warn("the region's other zones", findings):
        google = Google(provider)
        region = google.get("compute", f"compute/v1/projects/{project}/regions/{zone.rpartition('-')[0]}")
        others = sorted({url.rpartition("/")[2] for url in region.get("zones", [])} - {zone})
        return tuple(each for each in others if not any(_zone_problems(google, project, each, [pool])))
    return ()


def _plugin_token(findings: Findings) -> str | None:
    what = "is not installed, and Kubernetes cannot be reached without it"
    if shutil.which(GKE_PLUGIN):
        try:
            done = subprocess.run([GKE_PLUGIN], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
            with suppress(ValueError, KeyError, TypeError):
                return str(json.loads(done.stdout)["status"]["token"])
            what = f"gives no token: {' '.join(done.stderr.decode(errors='replace').split())[-400:]}"
        except (OSError, subprocess.TimeoutExpired) as error:
            what = f"does not run: {error}"
    findings.add([Problem(GKE_PLUGIN, what, GKE_PLUGIN_ADVICE)])
    return None


def _project_problems(google: Google, project: str, gke: GkeSettings) -> Iterator[Problem]:
    # The provider reads each pool's group of instances, which the network's admin may do too.
    on_compute = (
        {"compute.instanceGroupManagers.get": "roles/compute.viewer"}
        if gke.network
        else {"compute.networks.create": "roles/compute.networkAdmin"}
    )
    on_storage = {} if gke.bucket else {"storage.buckets.create": "roles/storage.admin"}
    roles = on_compute | _ROLES_BY_PERMISSION | on_storage
    path, said = f"v1/projects/{project}:testIamPermissions", ""
    try:
        held = google.post("cloudresourcemanager", path, {"permissions": list(roles)}).get("permissions", [])
    except GoogleError as error:
        # A disabled API is refused with the same status, and says nothing about the project.
        if error.status not in (400, 403, 404) or error.is_api_off:
            raise
        held, said = [], f". {error}"
    if not held:
        what = f"{project} does not exist, or you have no right to deploy in it{said}"
        yield Problem("gcp:project", what, "check its id with `gcloud projects list`")
    elif lacking := [role for permission, role in roles.items() if permission not in held]:
        yield Problem(
            "gcp:project", f"in {project} you lack rights of {', '.join(lacking)}", "ask for those roles"
        )


def _bucket_problems(google: Google, bucket: str, path: str) -> Iterator[Problem]:
    needed = "storage.buckets.setIamPolicy"
    try:
        reply = google.get("storage", f"storage/v1/b/{bucket}/iam/testPermissions?permissions={needed}")
    except GoogleError as error:
        if error.status != 404:
            raise
        yield Problem(path, f"gs://{bucket} does not exist", "create it, or remove it here")
        return
    if needed not in reply.get("permissions", []):
        what = f"you may not give the pods' account access to gs://{bucket}"
        yield Problem(path, what, "ask for roles/storage.admin on it")


def _zone_problems(google: Google, project: str, zone: str, pools: list[Pool]) -> Iterator[Problem]:
    place = f"compute/v1/projects/{project}/zones/{zone}"
    if google.find("compute", place) is None:
        yield Problem("gcp:zone", f"{zone} does not exist", "pick one from `gcloud compute zones list`")
        return
    accelerator = pools[0].accelerator
    if accelerator and google.find("compute", f"{place}/acceleratorTypes/{accelerator.name}") is None:
        fix = f"pick one from `gcloud compute accelerator-types list --filter=name={accelerator.name}`"
        yield Problem("gcp:zone", f"{zone} has no {accelerator.name}", fix, (gke_path("gpu_type"),))
        return
    for name in dict.fromkeys(pool.machine.name for pool in pools):
        if google.find("compute", f"{place}/machineTypes/{name}") is None:
            yield Problem(gke_path("machine_type"), f"{zone} has no {name}", "change it, or gcp:zone")
