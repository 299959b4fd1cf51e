"""The stack's bucket: what nodes boot from, and what they report."""

import json
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any

from daskup.backends.aws import layout
from daskup.backends.aws.account import Account, AwsError, aws_errors
from daskup.backends.aws.layout import run_prefix
from daskup.backends.file_store import FileStore, Part
from daskup.backends.logs import LogFiles
from daskup.node.files.kept import kept_jobs
from daskup.node.spec import NodePlan
from daskup.node.state import NodeState, StopReason
from daskup.node.stored import from_stored

_VERDICT = "verdict.json"
_UPDATED = "updated"
# The most that S3 lists or deletes in one request.
_PAGE_KEYS = 1000
# The size of botocore's pool.
_CONNECTIONS = 10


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
        content = self.get(f"{run_prefix(run)}{node}/state.json")
        return NodeState.from_dict(json.loads(content)) if content else None

    def record_verdict(self, run: int, ending: StopReason) -> None:
        self.put(run_prefix(run) + _VERDICT, json.dumps(asdict(ending)).encode())

    def request_stop(self, run: int, ending: StopReason) -> None:
        self.put(layout.stop_key(run), json.dumps(asdict(ending)).encode())

    def note_update(self, run: int) -> None:
        """Nodes that failed before now are no longer anyone's concern."""
        self.put(run_prefix(run) + _UPDATED, b"")

    def last_update(self, run: int) -> float:
        """When the nodes last got new plans, which may be at the start."""
        return next((when for name, when in self._reports(run) if name == _UPDATED), run)

    def node_failure(self, run: int) -> str | None:
        """Describe the first node, other than the head, that has failed since the last update."""
        reports = self._reports(run)
        since = next((when for name, when in reports if name == _UPDATED), 0)
        for name, when in reports:
            node = name.partition("/")[0]
            if when > since and node != "head" and (failure := self._failure_in(run, name)):
                return f"Node {node} gave back its machine, because {failure.reason}.{failure.quoted_log}"
        return None

    def cluster_state(self, run: int) -> NodeState | None:
        """The head's state. It may not know why it is being stopped, and then someone else does."""
        state = self.node_state(run, "head")
        if state and state.ending and state.ending.cause != "requested":
            return state
        if not (found := self._ending_elsewhere(run)):
            return state
        return replace(state or NodeState(0, run, ""), ready=False, ending=found[0], ended_at=found[1])

    def logs(self) -> LogFiles:
        """Those of the latest start."""
        return _LogFiles(self._under(run_prefix(self.started_at() or 0)))

    def jobs(self) -> "BucketStore":
        return self._under(layout.JOBS_PREFIX)

    def remove_all_but_results(self) -> None:
        """The plans go first, since they hold the stack's secrets."""
        self._under(layout.BOOT_PREFIX).remove("")
        everything = self._under("")
        names = [name for name in everything.sizes() if not name.startswith(layout.JOBS_PREFIX)]
        # Nodes may not delete, so the files that a job removed again are still there.
        for job in kept_jobs(self.jobs()):
            names += [f"{layout.JOBS_PREFIX}{job.id}/{name}" for name in job.outdated_copies()]
        for start in range(0, len(names), _PAGE_KEYS):
            everything.delete(names[start : start + _PAGE_KEYS])
        self.abort_uploads()

    def abort_uploads(self) -> None:
        """A node that was lost during an upload leaves parts, which bill but show in no listing of keys."""
        bucket = {"Bucket": self._bucket}
        for upload in self._account.items(
            "s3", "list_multipart_uploads", "Uploads", Prefix=layout.NODES_PREFIX, **bucket
        ):
            self._account.call(
                "s3", "abort_multipart_upload", Key=upload["Key"], UploadId=upload["UploadId"], **bucket
            )

    def delete_bucket(self) -> None:
        self._under("").remove("")
        try:
            self._account.call("s3", "delete_bucket", Bucket=self._bucket)
        except AwsError as error:
            if error.code != "NoSuchBucket":
                raise

    def _under(self, prefix: str) -> "BucketStore":
        return BucketStore(self._account, self._bucket, prefix)

    def _ending_elsewhere(self, run: int) -> tuple[StopReason, float] | None:
        """The failure of another node is never the cluster's."""
        for name, when in self._reports(run):
            if name == _VERDICT:
                return from_stored(StopReason, json.loads(self.get(run_prefix(run) + name) or b"")), when
            if name == "head/failure.txt" and (failure := self._failure_in(run, name)):
                return failure, when
        return None

    def _reports(self, run: int) -> list[tuple[str, float]]:
        """The names and times of all that was written about a start, the oldest first."""
        listed = self._account.items(
            "s3", "list_objects_v2", "Contents", Bucket=self._bucket, Prefix=run_prefix(run)
        )
        found = (
            (each["Key"].removeprefix(run_prefix(run)), each["LastModified"].timestamp()) for each in listed
        )
        return sorted(found, key=lambda each: each[1])

    def _failure_in(self, run: int, name: str) -> StopReason | None:
        node, _, file = name.partition("/")
        if file == "failure.txt":
            log = (self.get(run_prefix(run) + name) or b"").decode(errors="replace")
            return StopReason("failed", f"node {node} could not run its agent", log)
        state = self.node_state(run, node) if file == "state.json" else None
        return state.ending if state and state.ending and state.ending.failed else None


class BucketStore(FileStore):
    """The keys under a prefix."""

    def __init__(self, account: Account, bucket: str, prefix: str) -> None:
        self._account, self._bucket, self._prefix = account, bucket, prefix

    def sizes(self, prefix: str = "") -> dict[str, int]:
        sizes, after = dict[str, int](), ""
        while True:
            page = self._page(prefix, after)
            sizes |= page
            if len(page) < _PAGE_KEYS:
                return sizes
            after = max(page, key=str.encode)
            if not prefix and (match := re.match(r"[^/]+/files(?=/)", after)):
                after = f"{match[0]}0"  # This skips the rest of the job's files, since "0" follows "/".

    def read(self, name: str, offset: int, length: int) -> bytes:
        part = f"bytes={offset}-{offset + length - 1}"
        try:
            reply = length and self._call("get_object", Key=self._prefix + name, Range=part)
        except AwsError as error:
            if error.code == "InvalidRange":
                return b""
            raise
        with aws_errors():
            return bytes(reply["Body"].read()) if reply else b""

    def read_many(self, parts: Sequence[Part]) -> list[bytes]:
        # The first is read alone, since making a client is not safe in threads.
        first = [self.read(*part) for part in parts[:1]]
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return [*first, *pool.map(lambda part: self.read(*part), parts[1:])]

    def write(self, name: str, data: bytes) -> None:
        self._call("put_object", Key=self._prefix + name, Body=data)

    def remove(self, prefix: str) -> None:
        while page := self._page(prefix, ""):
            self.delete(page)

    def delete(self, names: Collection[str]) -> None:
        """At most a thousand at once."""
        keys = [{"Key": self._prefix + name} for name in names]
        for error in self._call("delete_objects", Delete={"Objects": keys, "Quiet": True}).get("Errors", []):
            raise AwsError(error["Code"], f"Cannot delete {error['Key']}: {error['Message']}")

    def _page(self, prefix: str, after: str) -> dict[str, int]:
        """S3 may send fewer keys than it was asked for, so a full page can take several calls."""
        page: dict[str, int] = {}
        start = {"StartAfter": self._prefix + after} if after else {}
        while len(page) < _PAGE_KEYS:
            try:
                reply = self._call(
                    "list_objects_v2", Prefix=self._prefix + prefix, MaxKeys=_PAGE_KEYS - len(page), **start
                )
            except AwsError as error:
                if error.code == "NoSuchBucket":
                    break
                raise
            page |= {
                each["Key"].removeprefix(self._prefix): each["Size"] for each in reply.get("Contents", [])
            }
            if not reply.get("IsTruncated"):
                break
            start = {"ContinuationToken": reply["NextContinuationToken"]}
        return page

    def _call(self, operation: str, **arguments: Any) -> Any:
        return self._account.call("s3", operation, Bucket=self._bucket, **arguments)


class _LogFiles:
    """Gives the key `NODE/logs/FILE` the name `NODE/FILE`."""

    def __init__(self, run: BucketStore) -> None:
        self._run = run

    def sizes(self) -> dict[str, int]:
        sizes = self._run.sizes()
        return {name.replace("/logs/", "/", 1): size for name, size in sizes.items() if "/logs/" in name}

    def read(self, name: str, offset: int, length: int) -> bytes:
        return self._run.read(name.replace("/", "/logs/", 1), offset, length)
