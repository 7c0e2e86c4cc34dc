"""Whether two commits hold the same model. Only the files that a worker fetches count."""

from collections.abc import Callable, Iterator, Sequence

from consortium.spec.job import ModelFile


def differences(
    tested: Sequence[ModelFile],
    other: Sequence[ModelFile],
    with_both_hashes: Callable[[ModelFile], ModelFile],
) -> Iterator[str]:
    """In words about `other`.

    The Hub knows a file by one of two hashes, depending on how it was pushed. `with_both_hashes` is
    asked for a file of `other` that has no kind of hash in common with the tested one.
    """
    ours, theirs = ({file.path: file for file in files} for files in (tested, other))
    for path in sorted(ours | theirs):
        if path not in theirs:
            yield f"{path} is missing"
        elif path not in ours:
            yield f"{path} has been added"
        elif not _same(ours[path], theirs[path], with_both_hashes):
            yield f"{path} differs"


def _same(one: ModelFile, other: ModelFile, complete: Callable[[ModelFile], ModelFile]) -> bool:
    if one.size != other.size:
        return False
    if not (one.sha256 and other.sha256) and not (one.blob_id and other.blob_id):
        other = complete(other)
    if one.sha256 and other.sha256:
        return one.sha256 == other.sha256
    return one.blob_id is not None and one.blob_id == other.blob_id
