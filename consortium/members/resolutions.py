"""The consortium's own words: run rules, fair use of results, and terms. Each is voted in whole."""

from django.db.models import QuerySet

from consortium.core.lock import global_lock
from consortium.members import audit_log
from consortium.members.models import Resolution
from consortium.spec.records import digest_of

Topic = Resolution.Topic

LONGEST_TEXT = 50_000
# In force, as version 0, until the members vote in their own.
SHIPPED = {
    Topic.FAIR_USE.value: """\
Anyone may quote a published result. A claim that rests on one names the suite version, the date \
on which it was true, and the result's id, so that a reader can look it up.

A comparison is between results on the same suite version. Ratios on different versions are \
never compared as if they were measured. A figure that was carried across versions is called an \
estimate, and is given with its interval.

A preview is an estimate, and is not quoted as a result. Nor is a result that is under review, \
withdrawn or marked non-compliant."""
}


def versions(topic: str) -> QuerySet[Resolution]:
    """Those that were voted in, newest first."""
    return Resolution.objects.filter(topic=topic).order_by("-number")


def version(topic: str, number: int) -> Resolution | None:
    if number == 0 and topic in SHIPPED:
        return Resolution(topic=topic, number=0, text=SHIPPED[topic])
    return versions(topic).filter(number=number).first()


def current(topic: str) -> Resolution | None:
    return versions(topic).first() or version(topic, 0)


def history(topic: str) -> list[Resolution]:
    return list(filter(None, [*versions(topic), version(topic, 0)]))


def in_force() -> list[Resolution]:
    return [resolution for topic in Topic.values if (resolution := current(topic))]


@global_lock()
def adopt(topic: str, text: str) -> Resolution:
    """Only the enactment of a vote may call this."""
    adopted = Resolution.objects.create(topic=topic, number=versions(topic).count() + 1, text=text)
    audit_log.record(
        None, "resolution.adopted", topic, version=adopted.number, text=digest_of(text.encode())
    )
    return adopted
