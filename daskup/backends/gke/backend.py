"""The backend of the gke target. It is Kubernetes' own, with the results in a bucket."""

import json
from functools import cached_property

from daskup.backends.file_store import FileStore
from daskup.backends.kubernetes.access import Access
from daskup.backends.kubernetes.backend import KubernetesBackend, needing_the_client
from daskup.errors import ClusterError
from daskup.lifecycle import ClusterState


class _NoClusterError(ClusterError):
    """The GKE cluster has not been made, or is gone."""


class GkeBackend(KubernetesBackend):
    def release_files(self, is_empty: bool) -> str:
        """The bucket holds other data too, so its own resource decides whether it goes."""
        if is_empty:
            self.files().remove("")
            return ""
        url = self._locator["resultsUrl"]
        return (
            f"They are in {url}/, where their storage bills. "
            f"To remove them: gcloud storage rm --recursive {url}/"
        )

    def state(self) -> ClusterState:
        try:
            self.deployments  # noqa: B018
        except _NoClusterError:
            return ClusterState(None)
        return super().state()

    @cached_property
    def _store(self) -> FileStore | None:
        if "resultsUrl" not in self._locator:
            return None
        with needing_the_client():
            from daskup.backends.gke.bucket import BucketStore
        return BucketStore(self._locator["resultsUrl"])

    def _access(self) -> Access:
        """The check for running jobs comes before the GKE cluster, so it knows only that cluster's name."""
        if "gkeCluster" not in self._locator:
            return super()._access()
        from daskup.backends.gke.google import GoogleService
        from daskup.backends.kubernetes.api import ApiError

        try:
            found = json.loads(GoogleService("container").call("GET", f"v1/{self._locator['gkeCluster']}"))
        except ApiError as error:
            # Google answers 403 where the project does not exist, or its API is still off.
            raise (_NoClusterError(str(error)) if error.status in (403, 404) else error) from None
        authority = found.get("masterAuth", {}).get("clusterCaCertificate")
        if not (authority and found.get("endpoint")):
            raise _NoClusterError(f"The GKE cluster {found['name']} has no address yet.")
        return Access(server=f"https://{found['endpoint']}", context=found["name"], authority=authority)
