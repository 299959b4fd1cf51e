"""The gke target's provider."""

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from daskup.errors import ClusterError
from daskup.infra.providers.base import Properties, Provider, changed_keys, say


class KeptBucket(Provider):
    """Pulumi always retains the bucket. This deletes it where that was asked for, or says that it stays."""

    def create(self, props: Properties) -> CreateResult:
        return CreateResult(props["bucket"], props)

    def diff(self, _id: str, _olds: Properties, _news: Properties) -> DiffResult:
        return DiffResult(changes=bool(changed_keys(_olds, _news, ["kept", "results"])))

    def update(self, _id: str, _olds: Properties, _news: Properties) -> UpdateResult:
        return UpdateResult(_news)

    def delete(self, _id: str, _props: Properties) -> None:
        if _props["kept"]:
            _say_kept(_id, "")
        elif "results" in _props:  # In the state of release 0.1.0, Pulumi deletes the bucket itself.
            _delete_bucket(_id, _props["results"])


def _delete_bucket(name: str, results_url: str) -> None:
    from daskup.backends.gke.bucket import BucketStore

    try:
        if BucketStore(results_url).sizes():
            _say_kept(name, ", since it holds results that were never fetched")
            return
        bucket = BucketStore(f"gs://{name}")
        bucket.remove("")
        bucket.delete_bucket()
    except ClusterError as error:
        _say_kept(name, f", which could not be deleted ({str(error).rstrip('.')})")


def _say_kept(name: str, why: str) -> None:
    say(
        f"Kept gs://{name}{why}. To use it again, set daskup:gke.bucket to {name}. "
        f"To remove it: gcloud storage rm --recursive gs://{name}"
    )
