"""The demonstration's members, rules and logins."""

import secrets
from collections.abc import Callable
from pathlib import Path

from consortium.core.lock import global_lock
from consortium.home import write_private
from consortium.members import delegates
from consortium.members.models import Delegate, Invitation
from consortium.operations import founding
from consortium.runs.execution import workers
from consortium.runs.models import Worker
from consortium.spec.errors import Conflict
from consortium.spec.records import Record

CHAIR, MEMBER, VENDOR = "chair@north.example", "member@south.example", "vendor@west.example"
MODELS = ("google-t5/t5-small", "openai-community/gpt2")
# A link between versions needs a panel of five, the reference among them.
MORE_MODELS = ("HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct")
WORKER = "demo"
MINUTE = 1 / (24 * 60)

CHARTER = founding.Charter(
    organisations=(
        founding.Founder(name="Demo Member North", delegates=(CHAIR,)),
        founding.Founder(name="Demo Member South", delegates=(MEMBER,)),
        founding.Founder(name="Demo Vendor West", kind="vendor", delegates=(VENDOR,)),
    ),
    chair=CHAIR,
    suite="demo",
    pilot_panel=MODELS,
    bylaws={
        "vote_days": 2 * MINUTE,
        "return_days": 0,
        "task_service_days": 0,
        "review_days": 0,
        "retest_share": 0,
        "retrain_share": 0,
        # Five models on 64 items a task come near the default of 10% by noise alone.
        "max_link_error": 0.2,
    },
)


class Secrets(Record):
    password: str
    worker_token: str


def secrets_in(home: Path) -> Secrets:
    """Made on the first start. A home that holds another consortium is never taken over."""
    path = home / "demo.json"
    if path.exists():
        return Secrets.model_validate_json(path.read_bytes())
    if founding.is_founded():
        raise Conflict(f"{home} holds a consortium that is no demonstration. Give another --home.")
    with global_lock():
        made = Secrets(password=secrets.token_urlsafe(12), worker_token=workers.enrol(WORKER)[1])
        write_private(path, made.to_bytes())
    return made


def assemble(password: str, say: Callable[[str], object]) -> None:
    if not founding.is_founded():
        founding.found(CHARTER, say=say)
    workers.set_trust(Worker.objects.get(name=WORKER), True)
    unclaimed = Invitation.objects.filter(email__in=(CHAIR, MEMBER, VENDOR), invited_by=None)
    with global_lock():
        for each in unclaimed:
            name = f"Demo {each.email.partition('@')[0]}"
            delegates.enrol(each.organisation, each.email, name, password, as_chair=each.as_chair)
        unclaimed.delete()


def delegate(email: str) -> Delegate:
    return Delegate.objects.get(email=email)
