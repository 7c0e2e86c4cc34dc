import os
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from consortium.spec.errors import Refusal


class Command(BaseCommand):
    help = "Move any signing keys from the home folder to CONSORTIUM_KEYS."

    def handle(self, *args: Any, **options: Any) -> None:
        old, new = settings.HOME / "keys", settings.SIGNING_KEYS
        if old.resolve() == new.resolve():
            return
        try:
            for key in sorted(old.glob("*")):
                new.mkdir(mode=0o700, parents=True, exist_ok=True)
                (new / key.name).touch(mode=0o600)
                with (new / key.name).open("wb") as copy:
                    copy.write(key.read_bytes())
                    copy.flush()
                    os.fsync(copy.fileno())
                key.unlink()
                self.stdout.write(f"Moved {key.name} to {new}.")
            if old.is_dir():
                old.rmdir()
        except OSError as error:
            raise Refusal(f"The keys cannot be moved to {new}: {error.strerror}.") from error
