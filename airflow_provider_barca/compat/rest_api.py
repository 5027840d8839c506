"""The little of Airflow's REST API that `publish` needs. No message of this module holds a token or a password."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import httpx
from airflow.sdk import conf

from airflow_provider_barca.errors import BarcaError

T = TypeVar("T")

PAUSES = (1, 2, 4)
"""Seconds between the tries of a request that met a transient error."""
_TIMEOUT = 30


class _TransientError(BarcaError):
    pass


class RestApi:
    """What is not given comes from the environment, and the address at last from `[api] base_url`."""

    def __init__(self, url: str | None, token: str | None, username: str | None, password: str | None) -> None:
        url = url or os.getenv("BARCA_API_URL") or conf.get("api", "base_url", fallback="") or ""
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[^\s?#@]*)?", url):
            raise BarcaError(
                "Airflow's address must have the form https://host[:port][/path], with no login in it. "
                "Give it as api_url=, --api-url or BARCA_API_URL."
            )
        self.url = url.rstrip("/")
        self._token = (token or ("" if username else os.getenv("BARCA_API_TOKEN", ""))).strip()
        self._login = {
            "username": username or os.getenv("BARCA_API_USERNAME"),
            "password": password or os.getenv("BARCA_API_PASSWORD"),
        }
        if not (self._token or all(self._login.values())):
            raise BarcaError(
                f"Posting an event to {self.url} needs a token or a login. "
                "Set BARCA_API_TOKEN, or BARCA_API_USERNAME and BARCA_API_PASSWORD."
            )
        if not re.fullmatch(r"[!-~]*", self._token):
            raise BarcaError("The API token holds a space or a character that no token has. Copy it again.")

    @property
    def is_on_this_host(self) -> bool:
        return httpx.URL(self.url).host in ("localhost", "127.0.0.1", "::1")

    def post_event(self, asset: str, extra: dict[str, Any]) -> None:
        """Post an event once, even if a reply is lost. Its `run_id` tells it from all others."""
        with httpx.Client(base_url=self.url, timeout=_TIMEOUT, trust_env=not self.is_on_this_host) as client:
            client.headers["Authorization"] = f"Bearer {self._token or _patiently(lambda _: self._log_in(client))}"
            asset_id = _patiently(lambda _: self._asset_id(client, asset))

            def post(is_repeat: bool) -> None:
                ours = {"asset_id": asset_id, "extra": f"run_id={extra['run_id']}"}
                if not (is_repeat and self._ask(client, "GET", "/api/v2/assets/events", "asset_events", params=ours)):
                    event = {"asset_id": asset_id, "extra": extra}
                    self._ask(client, "POST", "/api/v2/assets/events", "id", json=event)

            _patiently(post)

    def _log_in(self, client: httpx.Client) -> str:
        return self._ask(client, "POST", "/auth/token", "access_token", json=self._login)

    def _asset_id(self, client: httpx.Client, name: str) -> int:
        for asset in self._ask(client, "GET", "/api/v2/assets", "assets", params={"uri": name}):
            if asset["name"] == name:
                return asset["id"]
        raise BarcaError(
            f"Airflow knows no Asset {name!r} that this user may see. Check the name, and that a Dag is scheduled on "
            "that Dataset or passes it to a step"
        )

    def _ask(self, client: httpx.Client, method: str, path: str, field: str, **request: Any) -> Any:
        try:
            response = client.request(method, path, **request)
        except httpx.TransportError as error:
            raise _TransientError(f"{self.url} did not answer ({error}). Check that address") from None
        # The reply's body is left out, because a refusal may quote the request.
        answer = f"{method} {self.url}{path} gave {response.status_code} {response.reason_phrase}"
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise _TransientError(f"{answer}. See the API server's log")
        if response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise BarcaError(f"{answer}. Check the token or login, and that its user may create asset events")
        try:
            return response.raise_for_status().json()[field]
        except (httpx.HTTPStatusError, ValueError, LookupError, TypeError):
            raise BarcaError(f"{answer}, not Airflow's answer. Check that address") from None


def _patiently(request: Callable[[bool], T]) -> T:
    """Retry `request` after transient errors, telling it whether it has been tried before."""
    for tried, pause in enumerate(PAUSES):
        try:
            return request(tried > 0)
        except _TransientError:
            time.sleep(pause)
    return request(True)
