"""A consortium's API, as the vendor's command line calls it."""

import time
from pathlib import Path
from typing import Any

import httpx2

from consortium.spec.errors import Refusal, Unavailable

# Every call that we make is safe to repeat, a submission included.
PAUSES = (1, 2, 4, 8, 15, 30)
PASSING = (502, 503, 504)


class RemoteSite:
    def __init__(self, url: str, token: str, *, patient: bool) -> None:
        if not url.startswith(("https://", "http://")):
            raise Refusal("Give the site's address, with https://, in --url or CONSORTIUM_URL.")
        if not (token.isascii() and token.isprintable()):
            raise Refusal("CONSORTIUM_TOKEN holds characters that no token has.")
        self.url = url.rstrip("/")
        self.pauses = PAUSES if patient else PAUSES[:1]
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.client = httpx2.Client(headers=headers, timeout=60)

    def get(self, path: str) -> Any:
        return self._json(self.request("GET", path))

    def post(self, path: str, **body: Any) -> Any:
        return self._send(path, json=body)

    def upload(self, path: str, field: str, file: Path, **fields: object) -> Any:
        given = {name: value for name, value in fields.items() if value}
        try:
            with file.open("rb") as content:
                return self._send(path, data=given, files={field: content}, timeout=600)
        except OSError as error:
            raise Refusal(f"{file} cannot be read: {error.strerror}.") from error

    def _send(self, path: str, **options: Any) -> Any:
        if "Authorization" not in self.client.headers:
            raise Refusal(f"Set CONSORTIUM_TOKEN to a token from {self.url}/account/.")
        return self._json(self.request("POST", path, **options))

    def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        for pause in self.pauses:
            try:
                return self._once(method, path, **options)
            except Unavailable:
                time.sleep(pause)
        return self._once(method, path, **options)

    def _once(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            response = self.client.request(method, f"{self.url}/api/v1{path}", **options)
        except httpx2.InvalidURL as error:
            raise Refusal(f"{self.url} is not an address: {error}.") from error
        except httpx2.HTTPError as error:
            raise Unavailable(f"{self.url} cannot be reached: {error}.") from error
        if response.is_success:
            return response
        try:
            problem = response.json()["error"]
        except (ValueError, KeyError, TypeError):
            problem = {"message": f"{self.url} answered with status {response.status_code}."}
        passing = response.status_code in PASSING or problem.get("code") == "rate"
        refusal = (Unavailable if passing else Refusal)(problem["message"])
        refusal.code = problem.get("code", refusal.code)
        raise refusal

    def _json(self, response: httpx2.Response) -> Any:
        try:
            return response.json()
        except ValueError as error:
            raise Refusal(f"{self.url} does not answer as a consortium's site does.") from error
