"""The connection record: all that a client needs, and no more. A stored format."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from daskup.errors import UsageError

RECORD_VERSION = 1


class _Part(BaseModel):
    # Unknown fields are ignored, so a later release can add some without a new version.
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True)


class Credentials(_Part):
    """In PEM."""

    authority: str
    certificate: str
    key: str = Field(repr=False)


class Expectations(_Part):
    """What the stack asked for, for smoke to hold the cluster against."""

    workers: int
    engine: Literal["cudf", "pandas"]
    versions: dict[str, str] = {}
    allocator: str | None = None
    # Bytes, or a share of the GPU when below 1.
    pool_size: int | float | None = None
    cudf_spill: bool | None = None
    # One that the workers may write to, such as gs://results.
    bucket: str | None = None


class GatewayAccess(_Part):
    release: str
    prefix: str
    # Of the accounts that daskup's own commands use.
    password: str = Field(repr=False)
    # Of the clusters that they start.
    expected: Expectations
    start_seconds: float


class HubAccess(_Part):
    public_url: str | None = None
    has_oauth: bool = False


class Connection(_Part):
    version: int = RECORD_VERSION
    stack: str
    target: str
    # None where no scheduler stands at a known address.
    address: str | None = None
    # How the target finds the cluster.
    locator: dict[str, Any] = {}
    credentials: Credentials
    expected: Expectations
    dask: dict[str, Any] = Field(default={}, repr=False)
    gateway: GatewayAccess | None = None
    hub: HubAccess | None = None

    @property
    def has_scheduler(self) -> bool:
        return bool(self.address or self.expected.workers)

    def to_output(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True)

    @classmethod
    def from_output(cls, data: dict[str, Any], source: str) -> "Connection":
        version = data.get("version")
        if isinstance(version, int | float) and version > RECORD_VERSION:
            raise UsageError(
                f"{source} holds a connection record of version {version:g}, and this daskup reads up to "
                f"{RECORD_VERSION}. Upgrade daskup."
            )
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            # Pydantic's own message would quote the key.
            fields = ", ".join(".".join(map(str, each["loc"])) for each in error.errors())
            raise UsageError(
                f"{source} holds no whole connection record; bad or missing: {fields}."
            ) from None
