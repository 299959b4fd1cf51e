"""The stack's bucket: what nodes boot from, and what they report."""

import json
import re
from dataclasses import asdict, replace

from daskup.backends.aws import layout
from daskup.backends.aws.account import Account, AwsError
from daskup.node.spec import NodePlan
from daskup.node.state import NodeState, StopReason
from daskup.node.stored import from_stored

_VERDICT = "verdict.json"


class Store:
    def __init__(self, account: Account, bucket: str) -> None:
        self._account = account
        self._bucket = bucket

    def put(self, key: str, content: bytes) -> None:
        self._account.call("s3", "put_object", Bucket=self._bucket, Key=key, Body=content)

    def get(self, key: str) -> bytes | None:
        try:
            return bytes(self._account.call("s3", "get_object", Bucket=self._bucket, Key=key)["Body"].read())
        except AwsError as error:
            if error.code in ("NoSuchKey", "NoSuchBucket"):
                return None
            raise

    def put_plans(self, head: NodePlan, node: NodePlan) -> None:
        for role, plan in (("head", head), ("node", node)):
            self.put(layout.plan_key(role), json.dumps(plan.to_dict()).encode())

    def started_at(self) -> int | None:
        """It also names the run, so that earlier runs keep their logs."""
        content = self.get(layout.RUN_KEY)
        return int(content) if content else None

    def node_state(self, run: int, node: str) -> NodeState | None:
        content = self.get(f"{_prefix(run)}{node}/state.json")
        return NodeState.from_dict(json.loads(content)) if content else None

    def record_verdict(self, run: int, ending: StopReason) -> None:
        self.put(_prefix(run) + _VERDICT, json.dumps(asdict(ending)).encode())

    def cluster_state(self, run: int) -> NodeState | None:
        """The head's state. It may not know why it is being stopped, and then someone else does."""
        state = self.node_state(run, "head")
        if state and state.ending and state.ending.cause != "requested":
            return state
        if not (found := self._ending_elsewhere(run)):
            return state
        return replace(state or NodeState(0, run, ""), ready=False, ending=found[0], ended_at=found[1])

    def logs(self) -> "BucketStore":
        """Those of the latest start."""
        return BucketStore(self._account, self._bucket, _prefix(self.started_at() or 0), r"([^/]+/)logs/(.+)")

    def jobs(self) -> "BucketStore":
        return BucketStore(self._account, self._bucket, layout.JOBS_PREFIX, r"(.+)")

    def _ending_elsewhere(self, run: int) -> tuple[StopReason, float] | None:
        listed = self._account.items(
            "s3", "list_objects_v2", "Contents", Bucket=self._bucket, Prefix=_prefix(run)
        )
        for entry in sorted(listed, key=lambda each: each["LastModified"]):
            node, _, name = entry["Key"].removeprefix(_prefix(run)).partition("/")
            when = entry["LastModified"].timestamp()
            if node == _VERDICT:
                return from_stored(StopReason, json.loads(self.get(entry["Key"]) or b"")), when
            if name == "failure.txt":
                log = (self.get(entry["Key"]) or b"").decode(errors="replace")
                return StopReason("failed", f"node {node} could not run its agent", log), when
            if (
                name == "state.json"
                and node != "head"
                and (state := self.node_state(run, node))
                and state.ending
                and state.ending.failed
            ):
                return state.ending, when
        return None


class BucketStore:
    """The keys under a prefix whose rest matches a pattern. Its groups make up a file's name."""

    def __init__(self, account: Account, bucket: str, prefix: str, pattern: str) -> None:
        self._account, self._bucket, self._prefix, self._pattern = account, bucket, prefix, pattern
        self._keys: dict[str, str] = {}

    def sizes(self) -> dict[str, int]:
        sizes = {}
        where = {"Bucket": self._bucket, "Prefix": self._prefix}
        for entry in self._account.items("s3", "list_objects_v2", "Contents", **where):
            if match := re.fullmatch(self._pattern, entry["Key"].removeprefix(self._prefix)):
                name = "".join(match.groups())
                sizes[name], self._keys[name] = entry["Size"], entry["Key"]
        return sizes

    def read(self, name: str, offset: int, length: int) -> bytes:
        part = f"bytes={offset}-{offset + length - 1}"
        reply = self._account.call("s3", "get_object", Bucket=self._bucket, Key=self._keys[name], Range=part)
        return bytes(reply["Body"].read())


def _prefix(run: int) -> str:
    return f"{layout.NODES_PREFIX}{run}/"
