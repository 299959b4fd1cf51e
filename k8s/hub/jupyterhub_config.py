"""Runs in the hub, after the chart's own configuration. It travels there as source."""

import hashlib
import hmac
import json
from importlib import import_module
from typing import Any

from jupyterhub.auth import Authenticator
from jupyterhub.utils import maybe_future
from traitlets import Dict

OAUTH_CLASSES = {
    "github": "GitHubOAuthenticator",
    "google": "GoogleOAuthenticator",
    "generic": "GenericOAuthenticator",
}


class PasswordLogin(Authenticator):
    """Passwords are long and random, so a fast hash protects them."""

    digests: Any = Dict(config=True)

    async def authenticate(self, handler: Any, data: dict[str, str]) -> str | None:
        name: str = self.normalize_username(data.get("username", "").strip())
        digest = hashlib.sha256(data.get("password", "").strip().encode()).hexdigest()
        return name if hmac.compare_digest(self.digests.get(name, ""), digest) else None


def only_listed(base: Any, people: list[str], admins: list[str]) -> Any:
    """The hub remembers everyone who ever got in, and by itself would go on trusting them."""

    class OnlyListed(base):
        async def check_blocked_users(self, username: str, authentication: Any = None) -> bool:
            """Unlike `check_allowed`, where a provider has checks of its own, no setting skips this."""
            return username in people and await maybe_future(
                super().check_blocked_users(username, authentication)
            )

        async def is_admin(self, handler: Any, authentication: dict[str, Any]) -> bool:
            return authentication["name"] in admins

        async def refresh_user(self, user: Any, handler: Any = None, **options: Any) -> Any:
            """The hub asks before it trusts a cookie or a token."""
            if user.name not in people:
                return False
            is_admin = user.name in admins
            return True if user.admin == is_admin else {"name": user.name, "admin": is_admin}

    return OnlyListed


def configure(c: Any, text: str) -> None:
    settings = json.loads(text)
    base = PasswordLogin
    if provider := settings["oauth"]:
        base = getattr(import_module(f"oauthenticator.{provider}"), OAUTH_CLASSES[provider])
    c.JupyterHub.authenticator_class = only_listed(base, settings["people"], settings["admins"])
