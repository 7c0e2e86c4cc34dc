"""A result under review, the people around it, and a clock that can be moved."""

from contextlib import contextmanager

from consortium.results.review import objections, publication
from tests.support import factories
from tests.support.voting import movable_clock


@contextmanager
def days_later(days):
    with movable_clock() as clock:
        clock.skip(days=days)
        yield


class Review:
    """The submitter is a voting member too. The result leads, and has passed its audits."""

    def __init__(self, model="acme/unreleased", audited=True, **submission):
        factories.set_bylaws(retest_share=0, retrain_share=0)
        self.suite = factories.make_suite(tasks=2)
        self.submitter, self.rival, self.third = (factories.make_delegate() for _ in range(3))
        self.submission = factories.make_submission(
            self.suite, factories.make_model(model), self.submitter, **submission
        )
        self.result = factories.finish_submission(self.submission, 0.6)
        if audited:
            factories.pass_audits(self.result)

    def object(self, rule="declaration", grounds="Its card lists this suite's data."):
        return objections.object_to(self.rival, self.result, rule, grounds)

    def standing_after(self, days):
        with days_later(days):
            publication.advance()
        self.result.refresh_from_db()
        return self.result.standing
