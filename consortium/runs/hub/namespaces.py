"""Proving that a namespace on the Hub, the `acme` of `acme/model`, is an organisation's own."""

from django.utils.crypto import salted_hmac

from consortium.core.lock import global_lock
from consortium.members import audit_log, roles
from consortium.members.models import Delegate, Organisation
from consortium.runs.hub import lookup
from consortium.runs.hub.model_names import ModelName, namespace_of, parse_name
from consortium.runs.models import Namespace
from consortium.spec.errors import Conflict, Forbidden, Refusal, Unavailable


class Unproved(Conflict):
    code = "unproved"


def of(organisation: Organisation | None) -> set[str]:
    return set(organisation.namespaces.values_list("name", flat=True)) if organisation else set()


def owns(organisation: Organisation | None, hub_id: str) -> bool:
    return namespace_of(hub_id) in of(organisation)


def challenge(organisation: Organisation, namespace: str) -> str:
    """The name of a file. A copy of it in another namespace, or for another, proves nothing."""
    secret = salted_hmac("namespace", f"{organisation.pk} {namespace.lower()}", algorithm="sha256")
    return f"lm-consortium-{secret.hexdigest()[:32]}.txt"


def prove(delegate: Delegate, repository: str) -> tuple[Namespace, bool]:
    """The namespace of a repository that holds the challenge, and whether it is newly proved."""
    roles.require_submitter(delegate)
    roles.require_all_rights(delegate)
    organisation, hub_id = delegate.organisation, parse_name(repository).id
    if not (name := namespace_of(hub_id)):
        raise Refusal(f"Give a model repository of yours, such as {hub_id}/proof.")
    if name not in of(organisation) and not _contains(
        hub_id, file := challenge(organisation, name)
    ):
        raise Unproved(
            f"To prove that {name} is yours, add a file named {file} to the main branch of "
            f"{hub_id}, then try again. It can be empty. The repository must be public, or "
            "readable by the consortium's Hub account."
        )
    with global_lock():
        namespace, new = Namespace.objects.get_or_create(
            name=name, defaults={"organisation": organisation}
        )
        if namespace.organisation != organisation:
            raise Conflict(
                f"{namespace.organisation} has proved {name} already. It, or an operator, has to "
                "give the namespace up first."
            )
        if new:
            audit_log.record(delegate, "namespace.proved", name)
    return namespace, new


@lookup.one_deadline()
def _contains(hub_id: str, file: str) -> bool:
    """Only on main, as anyone can open a pull request. Every "no" looks alike from outside."""
    name = namespace_of(hub_id)
    try:
        info = lookup.model_info(ModelName(hub_id), private_in={name})
        files = lookup.top_level_files(info.pinned)
    except Unavailable:
        raise
    except Refusal:
        return False
    return namespace_of(info.id) == name and file in files


def require_right_to_give_up(delegate: Delegate, namespace: Namespace) -> None:
    roles.require_all_rights(delegate)
    if not (roles.acts_for(delegate, namespace.organisation_id) or delegate.is_staff):
        raise Forbidden("Only its organisation, or an operator, can give a namespace up.")


@global_lock()
def give_up(delegate: Delegate, namespace: Namespace) -> None:
    """What has been submitted from it goes on."""
    require_right_to_give_up(delegate, namespace)
    if Namespace.objects.filter(pk=namespace.pk).delete()[0]:
        audit_log.record(delegate, "namespace.given_up", namespace.name)
