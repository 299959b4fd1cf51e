"""Previews through the real engine, against set answers in the shape of Google's."""

import pytest

from tests.testbeds.google.cloud import DEPLOYER, PROJECT, TOKEN
from tests.testbeds.google.project import HELD, PERMISSIONS, ZONE, answer_as_a_sound_project


@pytest.fixture
def stack(gke_stack, google):
    answer_as_a_sound_project(google)
    gke_stack.defaults = {"target": "gke"}
    gke_stack.configure()
    return gke_stack


def refusal(stack, google, env=None, **settings):
    stack.configure(**settings)
    said = stack.daskup("up", "--yes", expect=2, env=env).output
    assert google.journal() == []
    return said


def test_a_sound_project_passes_and_is_named(stack, google):
    stack.configure(workers=4)
    said = stack.pulumi("preview").output
    assert f"Signed in to Google Cloud as {DEPLOYER}" in said
    assert f"4 workers in {PROJECT}, us-central1-a, on up to 2 x n1-highmem-4 with 2 T4" in said
    assert "Could not check" not in said
    assert {call["token"] for call in google.calls() if "/compute/" in call["url"]} == {TOKEN}


def test_both_quotas_the_plugin_and_the_bucket_are_told_at_once(stack, google):
    said = refusal(
        stack, google, {"PATH": google.env["PATH"]}, workers=9, gke={"bucket": "absent", "buckets": ["gone"]}
    )
    assert "can have 10 GPUs, and the quota NVIDIA_T4_GPUS of us-central1 is 4" in said
    assert "the quota GPUS_ALL_REGIONS of the project is 8" in said
    assert "gcloud components install gke-gcloud-auth-plugin" in said
    assert "daskup:gke.bucket: gs://absent does not exist" in said
    assert "daskup:gke.buckets: gs://gone does not exist" in said


@pytest.mark.long
def test_a_zone_without_the_gpu_and_missing_rights_are_refused(stack, google):
    assert "gcp:zone: us-central1-a has no nvidia-l4" in refusal(stack, google, gke={"gpuType": "nvidia-l4"})
    google.answer("https://storage.googleapis.com/storage/v1/b/lake/iam/testPermissions", {})
    assert "roles/storage.admin on it" in refusal(stack, google, gke={"bucket": "lake"})
    google.answer(PERMISSIONS, {"permissions": [*HELD[1:], "compute.instanceGroupManagers.get"]})
    said = refusal(stack, google, gke={"network": "ours", "subnetwork": "data"})
    assert "subnetworks/data does not exist" in said
    assert "you lack rights of roles/compute.networkAdmin" in refusal(stack, google)
    google.answer(
        PERMISSIONS, {"error": {"code": 403, "message": "The caller does not have permission"}}, 403
    )
    assert f"gcp:project: {PROJECT} does not exist, or" in refusal(stack, google)


@pytest.mark.long
def test_a_new_project_whose_apis_are_off_only_warns(stack, google):
    for url in (ZONE, PERMISSIONS):
        google.answer(url, {"error": {"code": 403, "message": "The API has not been used in project 1"}}, 403)
    assert "Could not check the zone and the quota, and went on" in stack.pulumi("preview").output


def test_mistakes_are_refused_by_name_with_no_google_at_all(stack, google):
    stack.provider = {"gcp:zone": "us-central1"}
    said = refusal(
        stack,
        google,
        image="rapidsai/base:26.10-cuda13-py3.13",
        gke={"driverVersion": "default", "gpusPerNode": 3},
    )
    assert "gcp:project: is not set" in said
    assert "gcp:zone: 'us-central1' is not a zone" in said
    assert "daskup:gke.gpusPerNode: is 3, but n1-highmem-4 can only have 1 or 2 or 4" in said
    assert "daskup:gke.driverVersion: is default" in said
    assert google.calls() == []


@pytest.mark.long
def test_a_claim_cannot_be_in_a_cluster_that_is_yet_to_be_made(stack, google):
    said = refusal(stack, google, kubernetes={"volumes": [{"claim": "lake", "mountPath": "/lake"}]})
    assert "daskup:kubernetes.volumes: the PersistentVolumeClaim lake cannot be in a cluster yet" in said
    assert "Traceback" not in said
