"""What would otherwise fail only after minutes of `up`, or show only as pods that wait for ever."""

import json
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pulumi

from daskup.backends.gke.settings import gke_path
from daskup.backends.kubernetes.access import GKE_PLUGIN, GKE_PLUGIN_ADVICE
from daskup.errors import Problem
from daskup.infra.gke.google_api import Google, GoogleError, get_as
from daskup.infra.gke.sizing import Pool
from daskup.settings.model import Settings
from daskup.settings.parse import Findings
from daskup.settings.values import UNKNOWN

_WHO_AM_I = ("openidconnect", "v1/userinfo")
_ROLES_BY_PERMISSION = {
    "compute.networks.create": "roles/compute.networkAdmin",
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
    with _only_warn("the identity", findings):
        who = google.get(*_WHO_AM_I).get("email")
        notes.append(f"Signed in to Google Cloud as {who}.")
        if plugin_token and (other := get_as(plugin_token, *_WHO_AM_I).get("email")) != who:
            findings.warnings.append(
                f"Pulumi acts as {who}, but {GKE_PLUGIN} as {other}, who needs roles/container.admin too."
            )
    problems_before = len(findings.problems)
    with _only_warn("the project", findings):
        findings.add(_project_problems(google, project, makes_bucket=not settings.gke.bucket))
    if len(findings.problems) > problems_before:
        return notes
    with _only_warn("the bucket", findings):
        if settings.gke.bucket not in (None, UNKNOWN):
            findings.add(_bucket_problems(google, str(settings.gke.bucket)))
    with _only_warn("the homes' disks", findings):
        for disk in (settings.gke.home_disks or {}).values():
            if not _exists(google, "compute", f"compute/v1/projects/{project}/zones/{zone}/disks/{disk}"):
                fix = "check it with `gcloud compute disks list`; a disk stays in its zone"
                findings.add([Problem(gke_path("home_disks"), f"{zone} has no disk {disk}", fix)])
    # On a new project these fail, since it is the stack that turns Compute Engine on.
    with _only_warn("the zone and the quota", findings):
        if not (problems := list(_zone_problems(google, project, zone, pools))):
            count_path = (
                "daskup:maxGpus" if settings.max_gpus or settings.has_hub_or_gateway else "daskup:workers"
            )
            problems = list(_quota_problems(google, project, zone, pools, count_path, findings))
        findings.add(problems)
    return notes


@contextmanager
def _only_warn(subject: str, findings: Findings) -> Iterator[None]:
    try:
        yield
    except GoogleError as error:
        findings.warnings.append(f"Could not check {subject}, and went on. {error}")


def _exists(google: Google, service: str, path: str) -> bool:
    try:
        google.get(service, path)
    except GoogleError as error:
        if error.status not in (400, 404):
            raise
        return False
    return True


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


def _project_problems(google: Google, project: str, makes_bucket: bool) -> Iterator[Problem]:
    roles = _ROLES_BY_PERMISSION | ({"storage.buckets.create": "roles/storage.admin"} if makes_bucket else {})
    path, said = f"v1/projects/{project}:testIamPermissions", ""
    try:
        held = google.post("cloudresourcemanager", path, {"permissions": list(roles)}).get("permissions", [])
    except GoogleError as error:
        # A disabled API is refused with the same status, and says nothing about the project.
        if error.status not in (400, 403, 404) or "has not been used" in str(error):
            raise
        held, said = [], f". {error}"
    if not held:
        what = f"{project} does not exist, or you have no right to deploy in it{said}"
        yield Problem("gcp:project", what, "check its id with `gcloud projects list`")
    elif lacking := [role for permission, role in roles.items() if permission not in held]:
        yield Problem(
            "gcp:project", f"in {project} you lack rights of {', '.join(lacking)}", "ask for those roles"
        )


def _bucket_problems(google: Google, bucket: str) -> Iterator[Problem]:
    needed = "storage.buckets.setIamPolicy"
    try:
        reply = google.get("storage", f"storage/v1/b/{bucket}/iam/testPermissions?permissions={needed}")
    except GoogleError as error:
        if error.status != 404:
            raise
        fix = "create it, or remove the setting for a new one"
        yield Problem(gke_path("bucket"), f"gs://{bucket} does not exist", fix)
        return
    if needed not in reply.get("permissions", []):
        what = f"you may not give the pods' account access to gs://{bucket}"
        yield Problem(gke_path("bucket"), what, "ask for roles/storage.admin on it")


def _zone_problems(google: Google, project: str, zone: str, pools: list[Pool]) -> Iterator[Problem]:
    place = f"compute/v1/projects/{project}/zones/{zone}"
    if not _exists(google, "compute", place):
        yield Problem("gcp:zone", f"{zone} does not exist", "pick one from `gcloud compute zones list`")
        return
    accelerator = pools[0].accelerator
    if accelerator and not _exists(google, "compute", f"{place}/acceleratorTypes/{accelerator.name}"):
        fix = f"pick one from `gcloud compute accelerator-types list --filter=name={accelerator.name}`"
        yield Problem("gcp:zone", f"{zone} has no {accelerator.name}", fix, (gke_path("gpu_type"),))
        return
    for name in dict.fromkeys(pool.machine.name for pool in pools):
        if not _exists(google, "compute", f"{place}/machineTypes/{name}"):
            yield Problem(gke_path("machine_type"), f"{zone} has no {name}", "change it, or gcp:zone")


def _quota_problems(
    google: Google, project: str, zone: str, pools: list[Pool], count_path: str, findings: Findings
) -> Iterator[Problem]:
    accelerator, region = pools[0].accelerator, zone.rpartition("-")[0]
    if not accelerator:
        return
    quotas = {
        quota["metric"]: quota
        for path in ("", f"/regions/{region}")
        for quota in google.get("compute", f"compute/v1/projects/{project}{path}").get("quotas", [])
    }
    needed = Counter({"GPUS_ALL_REGIONS": sum(pool.gpus for pool in pools)})
    if accelerator.quota not in quotas:
        findings.warnings.append(
            f"Could not check the quota for {accelerator.name} in {region}, and went on."
        )
    else:
        # Spot draws on the ordinary quota unless the project has one for it.
        for_spot = f"PREEMPTIBLE_{accelerator.quota}"
        for pool in pools:
            has_own = pool.spot and quotas.get(for_spot, {}).get("limit")
            needed[for_spot if has_own else str(accelerator.quota)] += pool.gpus
    for metric, gpus in needed.items():
        # Use is not held against it, since that may be this very cluster's.
        if metric in quotas and 0 <= (limit := quotas[metric]["limit"]) < gpus:
            where = "the project" if metric == "GPUS_ALL_REGIONS" else region
            what = f"the nodes can have {gpus} GPUs, and the quota {metric} of {where} is {limit:g}"
            fix = f"ask for more under IAM & Admin > Quotas, or lower it or {gke_path('gpus_per_node')}"
            yield Problem(count_path, what, fix)
