"""Whether two commits hold the same model. Only the files that a worker fetches count."""

from collections.abc import Iterator, Sequence

from consortium.runs.hub import lookup
from consortium.runs.hub.model_names import ModelName
from consortium.runs.models import HubModel
from consortium.spec.job import ModelFile


def differences(tested: Sequence[ModelFile], other: HubModel) -> Iterator[str]:
    """In words about `other`."""
    ours, theirs = ({file.path: file for file in files} for files in (tested, other.spec.files))
    for path in sorted(ours | theirs):
        if path not in theirs:
            yield f"{path} is missing"
        elif path not in ours:
            yield f"{path} has been added"
        elif not _same(ours[path], theirs[path], other):
            yield f"{path} differs"


def _same(one: ModelFile, other: ModelFile, model: HubModel) -> bool:
    """The Hub knows a file by one of two hashes, depending on how it was pushed."""
    if one.size != other.size:
        return False
    if not (one.sha256 and other.sha256) and not (one.blob_id and other.blob_id):
        other = lookup.with_both_hashes(ModelName(model.hub_id, model.revision), other)
    if one.sha256 and other.sha256:
        return one.sha256 == other.sha256
    return one.blob_id is not None and one.blob_id == other.blob_id
