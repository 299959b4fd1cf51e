"""Holds the calls that were really made against an example policy, by action. moto enforces none."""

import json
from fnmatch import fnmatch

from tests.testbeds.commands import ROOT

_S3_ACTIONS = {"GET": "GetObject", "HEAD": "GetObject", "PUT": "PutObject"}


def not_allowed_by(policy, calls):
    statements = json.loads((ROOT / "examples/aws" / f"{policy}-policy.json").read_text())["Statement"]
    allowed = ["sts:GetCallerIdentity", *(action for each in statements for action in each["Action"])]
    made = {f"{call['service']}:{call['operation'] or _S3_ACTIONS.get(call['request'][0])}" for call in calls}
    assert made
    return {action for action in made if not any(fnmatch(action, pattern) for pattern in allowed)}
