from typing import Any

from django.core.management.base import BaseCommand

from consortium.results.signing import keys


class Command(BaseCommand):
    help = "Sign with a new key from now on. Bundles signed with older keys stay valid."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(f"Results are now signed with key {keys.rotate()}. Make a new backup.")
