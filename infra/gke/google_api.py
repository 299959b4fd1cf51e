"""Reads from Google's APIs as the identity of Pulumi's provider."""

import json
import urllib.error
import urllib.request
from typing import Any

import pulumi
from pulumi_gcp import organizations


class GoogleError(Exception):
    """The status is 0 where nothing answered."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Google:
    def __init__(self, provider: pulumi.ProviderResource | None) -> None:
        """The provider's own token covers key files, impersonation and federation alike."""
        try:
            self._token = organizations.get_client_config(
                pulumi.InvokeOptions(provider=provider)
            ).access_token
        except Exception as error:  # Pulumi raises nothing narrower.
            raise GoogleError(401, " ".join(str(error).split())) from None

    def get(self, service: str, path: str) -> dict[str, Any]:
        return get_as(self._token, service, path)

    def post(self, service: str, path: str, body: dict[str, Any]) -> dict[str, Any]:
        return _request(self._token, service, path, json.dumps(body).encode())


def get_as(token: str, service: str, path: str) -> dict[str, Any]:
    return _request(token, service, path, None)


def _request(token: str, service: str, path: str, body: bytes | None) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"https://{service}.googleapis.com/{path}", body, headers)
    try:
        with urllib.request.urlopen(request, timeout=20) as response:
            reply: dict[str, Any] = json.load(response)
            return reply
    except urllib.error.HTTPError as error:
        try:
            message = json.load(error)["error"]["message"]
        except (ValueError, KeyError, TypeError):
            message = f"{error.code} {error.reason}"
        raise GoogleError(error.code, f"Google said: {message}") from None
    except (OSError, ValueError) as error:
        raise GoogleError(0, f"{service}.googleapis.com does not answer: {error}") from None
