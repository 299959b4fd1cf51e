"""Links that open a cluster's dashboard. Gateway's server runs this file too, so it imports nothing of ours.

The *secret* comes from the workers' TLS key, and travels only over TLS. A link holds a *token* as the first
part of its path: an expiry time, signed with the secret. A cookie would not do, since a browser sends it to
every port of a host, other users' included.
"""

import hmac
import time

# A link ends up in terminals, notebooks and a browser's history, so it must not last.
LINK_SECONDS = 24 * 3600


def secret_of(key: bytes) -> str:
    return hmac.digest(key.strip(), b"daskup dashboard", "sha256").hex()


def with_token(link: str, secret: str | None, seconds: int = LINK_SECONDS) -> str:
    """Add a token to Dask's link to the status page. A cluster with no secret needs none."""
    if secret is None:
        return link
    token = _token(secret, str(int(time.time()) + seconds))
    return f"{link.removesuffix('/status').rstrip('/')}/{token}/status"


def is_valid(token: str, secret: str) -> bool:
    expiry = token.partition("-")[0]
    return hmac.compare_digest(token.encode(), _token(secret, expiry).encode()) and time.time() < int(expiry)


def _token(secret: str, expiry: str) -> str:
    return f"{expiry}-{hmac.digest(secret.encode(), expiry.encode(), 'sha256')[:16].hex()}"
