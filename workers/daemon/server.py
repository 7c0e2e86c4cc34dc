"""The worker's side of the HTTP API. Every request is safe to repeat."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import httpx2
from pydantic import ValidationError

from consortium.spec.errors import Conflict, Forbidden, Refusal, Unavailable
from consortium.spec.job import PinnedModel
from consortium.spec.queue import CheckIn, Claim, Ending, Heartbeat, Lease, Pace
from consortium.spec.records import digest_of

logger = logging.getLogger(__name__)


class Rejected(Refusal):
    """The consortium has read what was sent, and will never take it."""


class Intercepted(Refusal):
    """Something else has answered in the consortium's place, as a proxy may during an upgrade."""


class Server:
    """Raises `Unavailable` once the server has been silent for `patience` seconds, `Forbidden` for
    a token that it does not accept, and `Conflict` for a run that is not, or no longer, ours.
    """

    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self.patience = 60.0
        self._client = httpx2.Client(
            base_url=f"{self.url}/api/v1/worker/",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx2.Timeout(15),
        )

    def check_in(self, check_in: CheckIn) -> Pace:
        # Nothing waits long for this one: another follows in seconds, or we are leaving.
        content = self._once("POST", "check-in", json=check_in.to_json(), timeout=4)
        try:
            return Pace.model_validate_json(content)
        except ValidationError:
            raise Refusal(f"{self.url} is no consortium, or needs a newer worker.") from None

    def claim(self, run: str, claim: Claim) -> Lease:
        content = self._request("POST", f"runs/{run}/claim", json=claim.to_json())
        return Lease.model_validate_json(content)

    def file(self, attempt: str, digest: str) -> bytes:
        content = self._request("GET", f"attempts/{attempt}/files/{digest}")
        if (found := digest_of(content)) != digest:
            raise Refusal(f"File {digest} has been altered: its content has digest {found}.")
        return content

    def next_model(self, attempt: str) -> PinnedModel | None:
        content = self._once("GET", f"attempts/{attempt}/next-model")
        return PinnedModel.model_validate_json(content) if content else None

    def heartbeat(self, attempt: str, heartbeat: Heartbeat) -> None:
        self._once("POST", f"attempts/{attempt}/heartbeat", json=heartbeat.to_json())

    def report(self, attempt: str, report: bytes, adapter: bytes | None, log: str) -> None:
        files = {"report": report, "log": log.encode()} | ({"adapter": adapter} if adapter else {})
        self._request("POST", f"attempts/{attempt}/report", files=files, timeout=300)

    def send_checkpoint(self, attempt: str, checkpoint: IO[bytes]) -> None:
        files = {"checkpoint": checkpoint}
        self._once("POST", f"attempts/{attempt}/checkpoint", files=files, timeout=60)

    def fetch_checkpoint(self, attempt: str, path: Path) -> None:
        """Once it has all arrived, it replaces the file. The server may have none after all."""
        draft = path.with_suffix(".download")
        with self._answer("GET", f"attempts/{attempt}/checkpoint") as response:
            if response.status_code == 200:
                with draft.open("wb") as file:
                    file.writelines(response.iter_bytes())
                draft.replace(path)

    def end(self, attempt: str, ending: Ending) -> None:
        self._request("POST", f"attempts/{attempt}/ending", json=ending.to_json())

    def _request(self, method: str, path: str, **options: Any) -> bytes:
        started, pause = time.monotonic(), 0.25
        while True:
            try:
                return self._once(method, path, **options)
            except Unavailable as error:
                # `self.patience` falls when the worker is told to stop.
                if time.monotonic() + pause > started + self.patience:
                    raise
                logger.warning("%s Trying again.", error)
                time.sleep(pause)
                pause = min(2 * pause, 5)

    def _once(self, method: str, path: str, **options: Any) -> bytes:
        with self._answer(method, path, **options) as response:
            return response.read()

    @contextmanager
    def _answer(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        """A good one, whose body is yet to be read."""
        try:
            with self._client.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx2.RequestError as error:
            raise Unavailable(f"{self.url} is not answering ({type(error).__name__}).") from error

    def _refusal(self, response: httpx2.Response) -> Refusal:
        if response.is_server_error or response.status_code in (408, 429):
            return Unavailable(f"{self.url} answered {response.status_code}.")
        if response.status_code == 401:
            return Forbidden(f"{self.url} does not accept this worker's token. Was it revoked?")
        try:
            error = response.json()["error"]
            code, message = error["code"], error["message"]
        except (ValueError, KeyError, TypeError):
            moved = f" It points to {response.headers['location']}." if response.is_redirect else ""
            # A proxy's limit on uploads will not pass by itself.
            kind = Refusal if response.status_code == 413 else Intercepted
            return kind(f"{response.url} answered {response.status_code}.{moved}")
        if code in ("conflict", "lease_over"):
            return Conflict(message)
        return Rejected(message) if response.status_code in (413, 422) else Refusal(message)
