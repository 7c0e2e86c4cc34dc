from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from consortium.home import write_private
from consortium.spec.errors import Refusal


class Command(BaseCommand):
    help = "Move any signing keys from the home folder to CONSORTIUM_KEYS."

    def handle(self, *args: Any, **options: Any) -> None:
        old, new = settings.HOME / "keys", settings.SIGNING_KEYS
        if old.resolve() == new.resolve():
            return
        try:
            for key in sorted(old.glob("*")):
                write_private(new / key.name, key.read_bytes())
                key.unlink()
                self.stdout.write(f"Moved {key.name} to {new}.")
            if old.is_dir():
                old.rmdir()
        except OSError as error:
            raise Refusal(f"The keys cannot be moved to {new}: {error.strerror}.") from error
