"""Which private repositories this machine's Hub account can read."""

import threading
import time
from collections.abc import Collection

from huggingface_hub import get_hf_file_metadata, hf_hub_url

from consortium.spec.errors import Refusal
from consortium.spec.hub import deadlines, failures

TRY_AGAIN_SECONDS = 30
SECONDS_A_TRY = 20


class Access:
    """The Hub is asked from a thread, so that a slow answer delays no check-in."""

    def __init__(self, endpoint: str | None = None) -> None:
        self.endpoint = endpoint
        self._wanted: Collection[str] = ()
        self._found: dict[str, bool] = {}
        self._tried_at: dict[str, float] = {}
        self._trying = threading.Thread()

    @property
    def reads(self) -> dict[str, bool]:
        return {name: can for name, can in self._found.copy().items() if name in self._wanted}

    def want(self, names: Collection[str]) -> None:
        """Try those of these that have not been tried lately, since access comes and goes."""
        self._wanted, lately = names, time.monotonic() - TRY_AGAIN_SECONDS
        due = [name for name in names if self._tried_at.get(name, lately) <= lately]
        if due and not self._trying.is_alive():
            self._trying = threading.Thread(target=self._try, args=(due,), daemon=True)
            self._trying.start()

    def forget(self, name: str) -> None:
        """A run of it has stopped, so it has to be tried before another is taken."""
        self._found.pop(name, None)
        self._tried_at.pop(name, None)

    def _try(self, names: list[str]) -> None:
        for name in names:
            self._tried_at[name] = time.monotonic()
            if (can := self._can_read(name)) is not None:
                self._found[name] = can

    def _can_read(self, name: str) -> bool | None:
        """None where the Hub gives no definite answer."""
        url = hf_hub_url(name, "config.json", endpoint=self.endpoint)
        try:
            with failures.translated(name):
                deadlines.within(SECONDS_A_TRY, lambda: get_hf_file_metadata(url))
        except (failures.NoRevision, failures.NoFile):
            pass  # Only a reader learns what a repository lacks.
        except failures.Declined as declined:
            return False if declined.answer in (401, 403, 404) else None
        except Refusal:
            return None
        return True
