"""Workers' identities. A worker's token opens the worker routes and nothing else."""

from django.utils import timezone

from consortium.members import audit, tokens
from consortium.runs.models import Worker
from consortium.spec.errors import Conflict


@audit.one_act_at_a_time()
def enrol(name: str) -> tuple[Worker, str]:
    """A new worker and its token, which is never shown again."""
    if Worker.objects.filter(name=name).exists():
        raise Conflict(f"There is already a worker called {name!r}.")
    secret, digest = tokens.mint("lmcw")
    audit.record(None, "worker.enrolled", name)
    return Worker.objects.create(name=name, token_digest=digest), secret


@audit.one_act_at_a_time()
def revoke(worker: Worker) -> None:
    if Worker.objects.filter(pk=worker.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit.record(None, "worker.revoked", worker.name)


def authenticate(secret: str) -> Worker | None:
    return Worker.objects.filter(token_digest=tokens.token_digest(secret), revoked_at=None).first()
