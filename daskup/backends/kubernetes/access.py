"""Which Kubernetes to talk to, and with whose kubeconfig."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field

from daskup.errors import ClusterError

GKE_PLUGIN = "gke-gcloud-auth-plugin"
GKE_PLUGIN_ADVICE = f"run `gcloud components install {GKE_PLUGIN}` and `gcloud auth login`"


class KubeconfigError(ClusterError):
    pass


class ContextError(KubeconfigError):
    pass


class Access(BaseModel):
    """With no files, content or authority, it is that of the pod that this runs in."""

    model_config = ConfigDict(frozen=True)

    server: str
    context: str | None = None
    files: tuple[str, ...] = ()
    # Whether the stack names the file. Otherwise the files are only where the deployer's were.
    is_named: bool = False
    # A kubeconfig that was given as text. It may hold keys, so it stays out of the connection record.
    content: str | None = Field(default=None, repr=False)
    # GKE's, in base64. Whoever has it signs in through gcloud.
    authority: str | None = None

    @classmethod
    def resolve(cls, kubeconfig: str | None, context: str | None) -> Self:
        """As kubectl would. `kubeconfig` is a path or the content."""
        content = kubeconfig if kubeconfig and is_content(kubeconfig) else None
        files = () if content else _existing([kubeconfig] if kubeconfig else _own_paths())
        if not content and not files:
            if not (kubeconfig or context) and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
                return cls(server=f"https://{host}")
            raise KubeconfigError(f"there is no file {kubeconfig or ' or '.join(_own_paths())}")
        documents = [_parse(content, "its content")] if content else list(map(_read, files))
        servers = _servers_by_context(documents)
        chosen = context or next(filter(None, (each.get("current-context") for each in documents)), None)
        if chosen not in servers:
            known = f"the kubeconfig has {', '.join(servers) or 'none'}"
            raise ContextError(f"{chosen} is not a context; {known}" if chosen else f"is not set; {known}")
        return cls(
            server=servers[chosen],
            context=chosen,
            files=files,
            content=content,
            is_named=bool(kubeconfig and files),
        )

    def shareable(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"content"}, exclude_defaults=True)

    def for_resources(self) -> str:
        """The same on every machine, so that a colleague's preview shows no change."""
        return self.model_dump_json(exclude=set() if self.is_named else {"files"}, exclude_defaults=True)

    def on_this_machine(self) -> "Access":
        """A colleague's kubeconfig lies elsewhere, and may have another name for the context."""
        if self.content or self.authority:
            return self
        own, recorded = (list(_contexts_in(_existing(paths))) for paths in (_own_paths(), self.files))
        candidates = [*recorded, *own] if self.is_named else [*own, *recorded]

        def likeness(other: Access) -> tuple[bool, bool]:
            return other.server == self.server, other.context == self.context

        best = max(candidates, key=likeness, default=None)
        if best and any(likeness(best)):
            return best
        if os.environ.get("KUBERNETES_SERVICE_HOST"):
            return Access(server=self.server)
        raise ClusterError(
            f"No kubeconfig here has a context for {self.server}. "
            "Set KUBECONFIG to one that has, as you would for kubectl."
        )

    def as_document(self) -> dict[str, Any] | None:
        if self.authority:
            return gke_kubeconfig(str(self.context), self.server, self.authority)
        return _parse(self.content, "its content") if self.content else None


def is_content(kubeconfig: str) -> bool:
    return "\n" in kubeconfig.strip() or kubeconfig.lstrip().startswith("{") or len(kubeconfig) > 255


def gke_kubeconfig(name: str, server: str, authority: str, namespace: str = "default") -> dict[str, Any]:
    """It holds no token, which would expire within the hour."""
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": GKE_PLUGIN,
        "installHint": f"To install it, {GKE_PLUGIN_ADVICE}.",
    }
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority-data": authority}}],
        "users": [{"name": name, "user": {"exec": plugin}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
    }


def _own_paths() -> list[str]:
    return list(filter(None, (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)))


def _existing(paths: Sequence[str]) -> tuple[str, ...]:
    found = (Path(path).expanduser().absolute() for path in paths)
    return tuple(str(path) for path in found if os.access(path, os.R_OK) and path.stat().st_size)


def _read(path: str) -> dict[str, Any]:
    try:
        return _parse(Path(path).read_bytes(), path)
    except OSError as error:
        raise KubeconfigError(f"{path} cannot be read: {error.strerror}") from None


def _parse(text: str | bytes, source: str) -> dict[str, Any]:
    with suppress(yaml.YAMLError):  # Its message would quote the text.
        if isinstance(document := yaml.safe_load(text), dict):
            return document
    raise KubeconfigError(f"{source} is not a kubeconfig")


def _servers_by_context(documents: Sequence[dict[str, Any]]) -> dict[str, str]:
    def merged(kind: str) -> dict[str, Any]:
        """The first file to define a name wins."""
        entries = [entry for document in documents for entry in document.get(f"{kind}s") or []]
        return {entry["name"]: entry[kind] for entry in reversed(entries)}

    try:
        clusters = merged("cluster")
        return {
            str(name): clusters[context["cluster"]]["server"].rstrip("/")
            for name, context in sorted(merged("context").items())
            if context.get("cluster") in clusters
        }
    except (AttributeError, KeyError, TypeError):
        raise KubeconfigError("the kubeconfig has a cluster or a context that is incomplete") from None


def _contexts_in(files: tuple[str, ...]) -> Iterator[Access]:
    with suppress(KubeconfigError):
        for context, server in _servers_by_context(list(map(_read, files))).items():
            yield Access(server=server, context=context, files=files)
