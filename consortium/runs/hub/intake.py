"""Pinning a model to a commit, and refusing what could not run before anything is queued.

Only JSON is parsed from the repository. Nothing in it is executed, here or on a worker.
"""

from collections.abc import Mapping

from django.utils import timezone

from consortium.members import bylaws, retries
from consortium.members.models import Organisation
from consortium.runs.hub import availability, lookup, namespaces, parameters
from consortium.runs.hub.model_names import ModelName
from consortium.runs.models import HubModel
from consortium.spec.hub import architectures, model_files
from consortium.spec.hub.model_files import Unrunnable
from consortium.spec.job import ModelFile

# Room for float32 weights, and a tied matrix saved twice.
MOST_BYTES_A_PARAMETER = 8
LARGEST_COMPANION = 256 * 2**20


@lookup.one_deadline()
def pin(name: ModelName, asker: Organisation | None = None) -> HubModel:
    """The model at the commit that the name means now. Raises `Unavailable` if the Hub is down.

    A private one is there only for the `asker` that has proved its namespace.
    """
    info = lookup.model_info(name, private_in=namespaces.of(asker))
    files = lookup.top_level_files(info.pinned)
    chosen = _choose(info.pinned, files)
    companions = [files[path] for path in chosen.companions]
    weights = [files[path] for path in chosen.weights]
    if large := next((file for file in companions if file.size > LARGEST_COMPANION), None):
        raise Unrunnable(f"{large.path} of {info.id} is over {LARGEST_COMPANION // 2**20} MB.")
    count = parameters.count(info, chosen, files)
    _require_within_limit(info.id, count, weights)

    facts = {
        "parameters": count,
        "architecture": str(chosen.config["model_type"])[:80],
        "licence": info.licence[:80],
        "gated": bool(info.gated),
        "private": bool(info.private),
        "expanded_from": architectures.expanded_from(chosen.config),
        "files": [file.to_json() for file in (*companions, *weights)],
        "weights": model_files.weights_fingerprint(weights),
    }
    model = _pinned_before(info.pinned)
    if model is None:
        model, _ = HubModel.objects.get_or_create(hub_id=info.id, revision=info.sha, defaults=facts)
    private = model.private and bool(info.private)
    withdrawn = info.private and not private
    now = {
        "parameters": model.parameters if model.counted else count,
        "counted": True,
        "private": private,
        "unavailable_since": (model.unavailable_since or timezone.now()) if withdrawn else None,
    }
    if changed := {name: value for name, value in now.items() if value != getattr(model, name)}:
        vars(model).update(changed)
        model.save(update_fields=changed)
    return model


def recount_some() -> None:
    """Correct the sizes of a few models that were pinned with the Hub's own count."""
    uncounted = HubModel.objects.filter(counted=False, unavailable_since=None).order_by("pk")
    retries.each("Counting a model's parameters", uncounted, _recount, most=5)


@lookup.one_deadline()
def _recount(model: HubModel) -> None:
    name = ModelName(model.hub_id, model.revision)
    files = {file.path: file for file in model.spec.files}
    try:
        count = parameters.count(lookup.model_info(name), _choose(name, files), files)
    except lookup.Missing:
        availability.check(model)  # That marks it, and it is counted if it ever comes back.
        return
    except Unrunnable:
        count = 0
    HubModel.objects.filter(pk=model.pk).update(parameters=count or model.parameters, counted=True)


def _choose(name: ModelName, files: Mapping[str, ModelFile]) -> model_files.Chosen:
    return model_files.choose(name.id, files, lambda path: lookup.read_json(name, files[path]))


def _pinned_before(name: ModelName) -> HubModel | None:
    """The same commit under an earlier name of the repository is the same model, unless that name
    was a secret, or only a held result has used it.
    """
    same = HubModel.objects.filter(revision=name.revision).order_by("-pk")
    if model := same.filter(hub_id=name.id).first():
        return model
    known = same.filter(private=False, runs__secret_to=None).distinct()
    return next((model for model in known if _is_now_called(model, name.id)), None)


def _is_now_called(model: HubModel, hub_id: str) -> bool:
    try:
        return lookup.model_info(ModelName(model.hub_id, model.revision)).id == hub_id
    except (lookup.Missing, lookup.Gated):
        return False


def _require_within_limit(hub_id: str, count: int, weights: list[ModelFile]) -> None:
    limit = bylaws.current().size_limit
    if not count:
        raise Unrunnable(
            f"The Hub gives no parameter count for {hub_id}, so its size is unknown. "
            "Save the model again with `save_pretrained`."
        )
    if count > limit:
        raise Unrunnable(f"{hub_id} has {count:,} parameters, and the limit is {limit:,}.")
    if sum(file.size for file in weights) > count * MOST_BYTES_A_PARAMETER + lookup.LARGEST_JSON:
        raise Unrunnable(f"The weights of {hub_id} are too large for its {count:,} parameters.")
