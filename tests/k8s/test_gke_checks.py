"""Quotas, a network of the user's and prices, against set answers in the shape of Google's."""

from urllib.parse import parse_qsl

import pytest

from daskup.backends.gke.machines import ACCELERATORS
from daskup.infra.gke import prices, sizing
from daskup.infra.gke.cluster_checks import moved_network
from daskup.infra.gke.google_api import Google, GoogleError
from daskup.infra.gke.network_checks import check_network, given_network
from daskup.infra.gke.quotas import check_quotas
from daskup.node.spec import Limits
from daskup.settings.parse import Findings
from daskup.settings.values import UNKNOWN
from tests.testbeds.google.project import quotas
from tests.testbeds.nodes import valid_settings

API = "https://www.googleapis.com/compute/v1"
VPC, SUBNET = "projects/host/global/networks/shared", "projects/host/regions/us-central1/subnetworks/data"
SHARED = {"network": VPC, "subnetwork": "data", "podRange": "pods"}
HUB = {"enabled": True, "users": ["ada", "grace"]}


class Answers(Google):
    """By the path's end. A list is a reply's pages."""

    def __init__(self, answers):
        self._answers = answers

    def get(self, service, path):
        path, _, query = path.partition("?")
        reply = next((each for end, each in self._answers.items() if path.endswith(end)), None)
        if reply is None or isinstance(reply, GoogleError):
            raise reply or GoogleError(404, "not found")
        if isinstance(reply, dict):
            return reply
        page = int(dict(parse_qsl(query)).get("pageToken", 0))
        return reply[page] | ({"nextPageToken": str(page + 1)} if reply[page + 1 :] else {})


def told(findings):
    return [*(f"refused {each}" for each in findings.problems), *(f"warned {e}" for e in findings.warnings)]


def assert_told(said, expected):
    assert len(said) == len(expected), said
    for line, words in zip(said, expected, strict=True):
        verdict, _, text = words.partition(" ")
        assert (line.partition(" ")[0], text in line) == (verdict, True), line


@pytest.mark.parametrize(
    ("raw", "limits", "expected"),
    [
        ({}, {"CPUS": 10, "SSD_TOTAL_GB": 250, "NETWORKS": 5}, []),
        ({"workers": 4}, {"CPUS": 8}, ["refused need 10 vCPUs, and the quota CPUS of us-central1 is 8"]),
        ({"workers": 4}, {"CPUS_ALL_REGIONS": 12}, ["warned grow to 14 vCPUs"]),
        ({"workers": 6}, {"SSD_TOTAL_GB": 250}, ["refused need 350 GB of disk"]),
        ({"workers": 0, "jupyterhub": HUB}, {"SSD_TOTAL_GB": 250}, ["warned grow to 471 GB of disk"]),
        ({"gpu": "none", "gke": {"machineType": "n2-standard-16"}}, {"N2_CPUS": 8}, ["refused N2_CPUS"]),
        ({"gke": {"gpuType": "a100"}}, {"NVIDIA_A100_GPUS": 1, "A2_CPUS": 0, "CPUS": 6}, []),
        (
            {"gke": {"gpuType": "a100-80gb"}},
            {"NVIDIA_A100_80GB_GPUS": 1, "LOCAL_SSD_TOTAL_GB": 0},
            ["refused need 375 GB of disk, and the quota LOCAL_SSD_TOTAL_GB"],
        ),
        ({"workers": 9, "gke": {"spot": True}}, {"PREEMPTIBLE_NVIDIA_T4_GPUS": 0}, ["refused have 9 GPUs"]),
        (
            {"workers": 9, "gke": {"spot": True}},
            {"PREEMPTIBLE_NVIDIA_T4_GPUS": 8, "PREEMPTIBLE_CPUS": 16, "CPUS": 10},
            [],
        ),
        ({}, {"NETWORKS": 0}, ["warned set daskup:gke.network"]),
        ({"gke": SHARED}, {"NETWORKS": 0, "CPUS": -1}, []),
    ],
)
def test_a_quota_refuses_what_cannot_start_and_warns_of_what_cannot_grow(raw, limits, expected):
    settings, findings = valid_settings(target="gke", **raw), Findings()
    google = Answers({"projects/ours": {}, "us-central1": quotas(NVIDIA_T4_GPUS=8, **limits)})
    check_quotas(google, settings, "ours", "us-central1", sizing.pools_of(settings), findings)
    assert_told(told(findings), expected)


SOUND_SUBNET = {
    "network": f"{API}/{VPC}",
    "ipCidrRange": "10.0.0.0/24",
    "privateIpGoogleAccess": True,
    "secondaryIpRanges": [
        {"rangeName": "pods", "ipCidrRange": "10.4.0.0/16"},
        {"rangeName": "small", "ipCidrRange": "10.5.0.0/23"},
    ],
}


def nat_for(subnet):
    nat = {
        "sourceSubnetworkIpRangesToNat": "LIST_OF_SUBNETWORKS",
        "subnetworks": [{"name": f"{API}/{subnet}"}],
    }
    return {"items": [{"network": f"{API}/{VPC}"}, {"network": f"{API}/{VPC}", "nats": [nat]}]}


SOUND_NETWORK = {
    "projects/ours/getXpnHost": {"name": "host"},
    "projects/ours/aggregated/usableSubnetworks": [{}, {"subnetworks": [{"subnetwork": SUBNET}]}],
    SUBNET: SOUND_SUBNET,
    "projects/host/regions/us-central1/routers": nat_for(SUBNET),
}


@pytest.mark.parametrize(
    ("gke", "answers", "expected"),
    [
        ({}, {}, []),
        ({"network": f"{API}/{VPC}", "subnetwork": f"{API}/{SUBNET}"}, {}, []),
        ({"subnetwork": UNKNOWN}, {"getXpnHost": {}}, []),
        ({"podRange": None}, {}, ["refused daskup:gke.podRange: is needed"]),
        ({"podRange": "pod"}, {}, ["refused write one of: pods, small"]),
        ({"podRange": "small"}, {}, ["warned has addresses for 2 nodes, and the pools can grow to 4"]),
        ({"subnetwork": SUBNET.replace("us-central1", "us-east4")}, {}, ["refused is in us-east4"]),
        ({"network": VPC + "-2"}, {}, ["refused not the network of daskup:gke.subnetwork, which is shared"]),
        ({}, {SUBNET: None}, ["refused subnetworks/data does not exist"]),
        ({}, {SUBNET: GoogleError(403, "no")}, ["warned Could not check the subnetwork"]),
        ({}, {SUBNET: SOUND_SUBNET | {"privateIpGoogleAccess": False}}, ["warned Private Google Access"]),
        ({}, {"routers": nat_for(SUBNET + "-2")}, ["warned No Cloud NAT"]),
        ({}, {"getXpnHost": {}}, ["refused ours is not attached to the Shared VPC of host"]),
        ({}, {"usableSubnetworks": {}}, ["warned roles/container.hostServiceAgentUser"]),
        (
            {},
            {"usableSubnetworks": {"subnetworks": [{"subnetwork": SUBNET, "statusMessage": "no right"}]}},
            ["refused Google said: no right"],
        ),
    ],
)
def test_what_a_shared_vpc_lacks_is_named(gke, answers, expected):
    findings = Findings()
    given = given_network(
        valid_settings(target="gke", gke=SHARED | gke).gke, "ours", "us-central1-a", findings
    )
    check_network(Answers(answers | SOUND_NETWORK | answers), "ours", given, 4, findings)
    assert_told(told(findings), expected)


def price_of(**raw):
    settings = valid_settings(target="gke", **raw)
    return prices.price_for_jobs(settings)


# Google's price for the whole machine. The autoscaler's table for Compute Engine has all but the last.
@pytest.mark.parametrize(
    ("machine", "listed"),
    [
        ("e2-standard-4", 0.13402),
        ("n1-highmem-4", 0.2368),
        ("n2-standard-8", 0.3885),
        ("n2d-highmem-16", 0.9119),
        ("a2-highgpu-2g", 7.34677),
        ("a2-ultragpu-1g", 5.0688),
        ("a3-highgpu-8g", 88.49),
    ],
)
def test_the_rates_add_up_to_a_machines_list_price(machine, listed):
    gpu = "required" if machine.startswith("a") else "none"
    assert price_of(gpu=gpu, gke={"machineType": machine}) - 10 / 730 == pytest.approx(listed, rel=0.002)


def test_whole_nodes_are_priced_and_not_the_pools_ceiling():
    node = price_of(workers=2)
    assert [round(price_of(workers=n, maxGpus=16) / node, 3) for n in (1, 3, 4)] == [1, 2, 2]
    assert (price_of(workers=0), price_of(workers=0, gateway={"enabled": True})) == (
        None,
        price_of(workers=3),
    )
    # The head has a node of its own, with one GPU.
    assert price_of(workers=3, gke={"spot": True}) == pytest.approx(2 * node - 0.35, abs=0.001)
    assert all(price_of(gke={"gpuType": name}) > 0.8 for name in ACCELERATORS)
    assert price_of(gke={"machineType": "custom-4-26624"}) > node


FIRST = {"network": VPC, "subnetwork": SUBNET, "pod_range": "pods"}


@pytest.mark.parametrize(
    ("first", "wanted", "refused"),
    [
        ({}, {}, None),
        (FIRST, FIRST, None),
        (FIRST, FIRST | {"network": UNKNOWN, "subnetwork": UNKNOWN}, None),
        (FIRST, {"network": VPC, "subnetwork": SUBNET}, None),
        ({}, FIRST, "network"),
        (FIRST, {}, "network"),
        (FIRST, FIRST | {"subnetwork": f"{SUBNET}-2"}, "subnetwork"),
        (FIRST, FIRST | {"pod_range": "more"}, "podRange"),
        (FIRST, FIRST | {"service_range": "services"}, "serviceRange"),
    ],
)
def test_a_stack_keeps_its_first_network(first, wanted, refused):
    expected = [f"refused daskup:gke.{refused}: cannot change"] if refused else []
    assert_told([f"refused {each}" for each in moved_network(first, wanted)], expected)


@pytest.mark.parametrize("gke", [{"spot": True}, {"gpuType": ["t4", "a100"]}])
@pytest.mark.parametrize("workers", [1, 2])
def test_the_meter_follows_the_machines_at_every_size(gke, workers):
    settings = valid_settings(target="gke", workers=workers, maxWorkers=8, gke=gke)
    limits = Limits(workers, 900, None, None, 8, 1, price_factors=list(prices.price_factors(settings)))
    metered = [prices.price_for_jobs(settings) * limits.price_factor(nodes) for nodes in range(8)]
    assert metered == pytest.approx([prices.cluster_price(settings, pods) for pods in range(1, 9)], rel=1e-3)
