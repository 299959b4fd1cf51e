"""What GKE's metadata server tells a pod that has a Google identity."""

from tests.testbeds.google.cloud import PROJECT
from tests.testbeds.google.web import Reply

ACCOUNT = f"workload@{PROJECT}.iam.gserviceaccount.com"
TOKEN = "the-workloads-token"
_FLAVOR = {"Metadata-Flavor": "Google"}
_IDENTITY = {
    "": {
        "aliases": ["default"],
        "email": ACCOUNT,
        "scopes": ["https://www.googleapis.com/auth/cloud-platform"],
    },
    "/email": ACCOUNT,
    "/token": {"access_token": TOKEN, "expires_in": 3599, "token_type": "Bearer"},
}
_ANSWERS = {
    "": "computeMetadata/\n",
    "project/project-id": PROJECT,
    "universe/universe-domain": "googleapis.com",
    **{
        f"instance/service-accounts/{account}{path}": body
        for account in ("default", ACCOUNT)
        for path, body in _IDENTITY.items()
    },
}


def respond(request):
    path = request.path.removeprefix("/computeMetadata/v1").strip("/")
    if path and request.headers["Metadata-Flavor"] != "Google":
        status, body = 403, "Missing required header: Metadata-Flavor"
    else:
        status, body = (200, _ANSWERS[path]) if path in _ANSWERS else (404, "Not found")
    kind = "application/text" if isinstance(body, str) else "application/json"
    return Reply(body, status, _FLAVOR | {"Content-Type": kind})
