"""The logs of a cluster's pods."""

import re
from contextlib import suppress

from daskup.backends.kubernetes.api import ApiError
from daskup.backends.kubernetes.pod_group import PodGroup, is_head


class PodLogs:
    """The head's pod is called `head`, and the others by their own names, as their workers are."""

    def __init__(self, group: PodGroup) -> None:
        self._group = group
        self._is_first = True
        # By pod and container: the last line's time, and how many lines had that time.
        self._seen: dict[tuple[str, str], tuple[str, int]] = {}

    def nodes(self) -> list[str]:
        return sorted(self._pods())

    def new_lines(self, node: str, backlog: int) -> list[str]:
        is_first, self._is_first = self._is_first, False
        timed: list[tuple[str, str]] = []
        pod, containers = self._pods().get(node, ("", []))
        for container in containers:
            timed += self._read(pod, container, max(backlog, 1) if is_first else None)
        merged = [line for _, line in sorted(timed, key=lambda each: each[0])]
        return merged[max(0, len(merged) - backlog) :] if is_first else merged

    def _pods(self) -> dict[str, tuple[str, list[str]]]:
        found = {}
        for pod in sorted(self._group.pods(), key=lambda each: each["metadata"]["creationTimestamp"]):
            name = pod["metadata"]["name"]
            node = "head" if is_head(pod) else name
            found[node] = name, [each["name"] for each in pod["spec"]["containers"]]
        return found

    def _read(self, pod: str, container: str, tail: int | None) -> list[tuple[str, str]]:
        last, repeats = self._seen.get((pod, container), ("", 0))
        query = {"container": container, "timestamps": "true"}
        query |= (
            {"tailLines": str(tail)} if tail else {"sinceTime": re.sub(r"\.\d+", "", last)} if last else {}
        )
        try:
            text = self._group.api.text("GET", self._group.names.path(f"pods/{pod}/log"), None, **query)
        except ApiError as error:
            if error.status not in (400, 404):  # The container has not started, or has just gone.
                raise
            return []
        lines = []
        for line in text.split("\n"):
            with suppress(ValueError):
                time, said = line.split(" ", 1)
                lines += [(time, f"{container:6} | {said}")] if time[:4].isdigit() else []
        if lines:
            self._seen[pod, container] = lines[-1][0], sum(time == lines[-1][0] for time, _ in lines)
        # `sinceTime` counts in whole seconds.
        return [each for each in lines if each[0] >= last][repeats:]
