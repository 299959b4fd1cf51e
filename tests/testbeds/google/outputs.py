"""Makes up what Google would have computed for a planned resource."""

import base64
import zlib

from tests.testbeds.bridge.shapes import settled
from tests.testbeds.bridge.terraform import RejectedError

_COMPUTE = "https://www.googleapis.com/compute/v1"
_VERSION = "1.34.1-gke.1000000"


def _zero(kind):
    """The provider keeps zero values in its state. A null would be planned as unknown again."""
    if isinstance(kind, str):
        return {"string": "", "number": 0, "bool": False}.get(kind)
    return {"map": {}, "list": [], "set": []}.get(kind[0])


def _last(path):
    return path.rpartition("/")[2]


def _network(state):
    path = "projects/{project}/global/networks/{name}".format_map(state)
    return {"id": path, "self_link": f"{_COMPUTE}/{path}"}


def _regional(collection, state):
    path = f"projects/{state['project']}/regions/{state['region']}/{collection}/{state['name']}"
    return {"id": path, "self_link": f"{_COMPUTE}/{path}"}


def _account(state):
    email = "{account_id}@{project}.iam.gserviceaccount.com".format_map(state)
    path = f"projects/{state['project']}/serviceAccounts/{email}"
    number = str(10**20 + zlib.crc32(email.encode()))
    return {
        "id": path,
        "name": path,
        "email": email,
        "member": f"serviceAccount:{email}",
        "unique_id": number,
    }


def _bucket(state):
    link = f"https://www.googleapis.com/storage/v1/b/{state['name']}"
    return {"id": state["name"], "url": f"gs://{state['name']}", "self_link": link}


def _cluster(state):
    path = "projects/{project}/locations/{location}/clusters/{name}".format_map(state)
    link = f"https://container.googleapis.com/v1/{path}"
    return {"id": path, "self_link": link, "master_version": _VERSION, "node_version": _VERSION}


def _pool(state):
    cluster = _cluster(state | {"name": _last(state["cluster"])})
    return {"id": f"{cluster['id']}/nodePools/{state['name']}", "version": _VERSION}


def _member(parent, state):
    return {"id": f"{parent}/{{role}}/{{member}}".format_map(state), "etag": "BwYAAAAAAAA="}


_COMPUTED = {
    "google_artifact_registry_repository_iam_member": lambda state: _member(
        "projects/{project}/locations/{location}/repositories/{repository}", state
    ),
    "google_compute_network": _network,
    "google_compute_router": lambda state: _regional("routers", state),
    "google_compute_router_nat": lambda state: {"id": "{project}/{region}/{router}/{name}".format_map(state)},
    "google_compute_subnetwork": lambda state: _regional("subnetworks", state),
    "google_container_cluster": _cluster,
    "google_container_node_pool": _pool,
    "google_project_iam_member": lambda state: _member("{project}", state),
    "google_project_service": lambda state: {"id": "{project}/{service}".format_map(state)},
    "google_service_account": _account,
    "google_service_account_iam_member": lambda state: _member("{service_account_id}", state),
    "google_storage_bucket": _bucket,
    "google_storage_bucket_iam_member": lambda state: _member("b/{bucket}", state),
}


def _point_at(cluster, state):
    (auth,) = state["master_auth"] or [
        {
            "client_certificate": "",
            "client_key": "",
            "client_certificate_config": [{"issue_client_certificate": False}],
        }
    ]
    authority = base64.b64encode(cluster["authority"].encode()).decode()
    return {"endpoint": cluster["endpoint"], "master_auth": [auth | {"cluster_ca_certificate": authority}]}


def make_up(kind, schema, planned, defaults, cluster):
    if kind not in _COMPUTED:
        raise RejectedError(f"{__name__} has no outputs for {kind} yet")
    state = settled(planned, {"block": schema}, _zero)
    region = defaults["region"] or defaults["zone"].rpartition("-")[0]
    fallbacks = {"project": defaults["project"], "region": region, "location": defaults["zone"]}
    if kind == "google_artifact_registry_repository_iam_member":
        fallbacks["location"] = region
    for name, fallback in fallbacks.items():
        if name in state and not state[name]:
            if not fallback:
                raise RejectedError(f"{name} is set neither on this resource nor on the provider")
            state[name] = fallback
    state |= {name: value for name, value in _COMPUTED[kind](state).items() if not state[name]}
    return state | _point_at(cluster, state) if kind == "google_container_cluster" else state
