"""The keys under `daskup:jupyterhub`."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from daskup.backends.kubernetes.people import People
from daskup.backends.kubernetes.pod_values import parse_object_name
from daskup.errors import Problem
from daskup.settings.passthrough import parse_plain_data
from daskup.settings.ranges import Cidrs
from daskup.settings.section import Section, config_path
from daskup.settings.values import BadValueError, DiskGiB, Duration, Flag, Image, OneOf, Text, matching

_GENERIC_ONLY = ("authorize_url", "token_url", "userdata_url", "username_claim")
_HOST = r"([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z]([a-z0-9-]*[a-z0-9])?"


def hub_path(*fields: str) -> str:
    return config_path("jupyterhub", *fields)


def _secret_text(marker: str, kind: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if not isinstance(value, str) or not value.strip() or marker not in value:
            raise BadValueError(f"is not {kind}", "set it with `daskup pulumi -- config set --path --secret`")
        return value

    return parse


_Url = Annotated[str, PlainValidator(matching(r"https://\S+", "an HTTPS address", "https://example.com/x"))]
_Host = Annotated[str, PlainValidator(matching(_HOST, "a host's name", "hub.example.com"))]
_Email = Annotated[str, PlainValidator(matching(r"\S+@\S+", "an e-mail address", "ops@example.com"))]
_Certificate = Annotated[str, PlainValidator(_secret_text("BEGIN CERTIFICATE", "a certificate in PEM"))]
_Key = Annotated[str, PlainValidator(_secret_text("PRIVATE KEY", "a key in PEM"))]


class OAuthSettings(Section):
    provider: Annotated[str, PlainValidator(OneOf("github", "google", "generic"))] | None = None
    """`github`, `google` or `generic`. With `google`, `users` are e-mail addresses."""
    client_id: Text | None = None
    """Of the application that you registered."""
    client_secret: Annotated[str, PlainValidator(_secret_text("", "text"))] | None = Field(
        default=None, repr=False
    )
    """Set it with `daskup pulumi -- config set --path --secret daskup:jupyterhub.oauth.clientSecret`."""
    authorize_url: _Url | None = None
    """For `generic`: where people log in."""
    token_url: _Url | None = None
    """For `generic`: where the hub gets a token."""
    userdata_url: _Url | None = None
    """For `generic`: where it asks who has logged in."""
    username_claim: Text | None = None
    """For `generic`: the field of that answer that holds the name."""


class JupyterHubSettings(Section):
    enabled: Flag = False
    """Installs the `jupyterhub` chart. A namespace has room for one hub."""
    users: People = ()
    """Who may log in."""
    admins: People = ()
    """These may log in too, and open and stop others' servers."""
    oauth: OAuthSettings = OAuthSettings()
    """[A login provider](hub.md#logins), in place of generated passwords."""
    image: Image | None = None
    """For notebooks. Its versions must match the workers'.
    Default: the stack's."""
    idle_timeout: Duration = 3600
    """Stops a server that has had no traffic for this long.
    Default: `1h`."""
    max_lifetime: Duration | None = None
    """Stops a server this long after its start.
    Default: the stack's."""

    home_size: DiskGiB = 10
    """For new homes. With `gke.homeDisks` it cannot be lowered.
    Default: `10GiB`."""
    storage_class: Annotated[str, PlainValidator(parse_object_name)] | None = None
    """For new homes. The hub's own volume has that class too, so set it before the first `up`.
    Default: the default class."""
    delete_homes: Flag = False
    """Lets `destroy`, or turning the hub off, delete the homes. Run `up` after setting it, while the hub
    is still on."""

    public_host: _Host | None = None
    """[Opens the hub](hub.md#a-public-hub) under this name."""
    lets_encrypt_email: _Email | None = None
    """Gets the public hub's certificate from Let's Encrypt."""
    tls_certificate: _Certificate | None = None
    """Or a certificate of your own, in PEM."""
    tls_key: _Key | None = Field(default=None, repr=False)
    """Its key. Set it with `--secret`."""
    allowed_cidrs: Cidrs = ()
    """Who may reach it. Not with Let's Encrypt.
    Default: everywhere."""

    values: Annotated[dict[str, Any], PlainValidator(parse_plain_data)] = Field(
        default_factory=dict, repr=False
    )
    """[Helm values](hub.md#helm-values)."""

    @property
    def people(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.users, *self.admins)))

    @property
    def has_ingress(self) -> bool:
        ingress = self.values.get("ingress")
        return isinstance(ingress, dict) and bool(ingress.get("enabled"))


def jupyterhub_conflicts(hub: JupyterHubSettings) -> Iterator[Problem]:
    if not hub.people:
        fix = "list who may log in, such as [ada, grace]"
        yield Problem(hub_path("users"), "is empty, so nobody could log in", fix, (hub_path("admins"),))
    yield from _oauth_conflicts(hub.oauth)
    yield from _public_conflicts(hub)


def _oauth_conflicts(oauth: OAuthSettings) -> Iterator[Problem]:
    if not oauth.model_fields_set:
        return
    provider = hub_path("oauth", "provider")
    is_generic = oauth.provider == "generic"
    for name in ("provider", "client_id", "client_secret", *(_GENERIC_ONLY if is_generic else ())):
        if not getattr(oauth, name):
            yield Problem(hub_path("oauth", name), "is needed for OAuth", "add it, or remove oauth")
    for name in _GENERIC_ONLY if oauth.provider and not is_generic else ():
        if getattr(oauth, name):
            fix = f"remove it, or set {provider} to generic"
            yield Problem(hub_path("oauth", name), f"does not apply to {oauth.provider}", fix)


def _public_conflicts(hub: JupyterHubSettings) -> Iterator[Problem]:
    host, email = hub_path("public_host"), hub_path("lets_encrypt_email")
    certificate, key = hub_path("tls_certificate"), hub_path("tls_key")
    given = [name for name in ("lets_encrypt_email", "tls_certificate", "tls_key") if getattr(hub, name)]
    if hub.has_ingress and not hub.public_host:
        yield Problem(host, "is needed with an Ingress", "write the Ingress's host")
    elif hub.has_ingress or not hub.public_host:
        reason = "with an Ingress" if hub.has_ingress else f"without {host}"
        for name in [*given, *(["allowed_cidrs"] if hub.allowed_cidrs else [])]:
            yield Problem(hub_path(name), f"has no effect {reason}", "remove it", (host,))
    elif given not in (["lets_encrypt_email"], ["tls_certificate", "tls_key"]):
        fix = f"set either {email}, or both {certificate} and {key}"
        yield Problem(host, "needs HTTPS, from one source", fix, (email, certificate, key))
    elif hub.lets_encrypt_email and hub.allowed_cidrs:
        fix = f"remove it, or use {certificate}"
        yield Problem(hub_path("allowed_cidrs"), "would keep Let's Encrypt out", fix)
