from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate

from consortium.core import triggers


class MembersConfig(AppConfig):
    name = "consortium.members"

    def ready(self) -> None:
        # Each signal is sent once for every app; listening to one app covers the whole project.
        pre_migrate.connect(triggers.drop_triggers, sender=self)
        post_migrate.connect(triggers.install_triggers, sender=self)
