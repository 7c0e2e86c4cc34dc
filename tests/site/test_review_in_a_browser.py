from consortium.governance.models import Proposal
from consortium.operations.tick import tick
from tests.support.reviews import Review, days_later


def test_an_objection_is_answered_and_voted_down_and_the_result_is_published(visit):
    review = Review()
    address = review.result.get_absolute_url()
    rival, submitter, third = map(visit, (review.rival, review.submitter, review.third))
    public = visit(java_script_enabled=False)
    assert public.goto(address).status == 404

    rival.goto("/waiting/")
    rival.get_by_role("link", name="acme/unreleased").click()
    rival.get_by_role("link", name="Object", exact=True).click()
    rival.get_by_label("All training on the suite's data is declared.").check()
    rival.get_by_label("Grounds").fill("Its model card lists one of the tasks.")
    rival.get_by_role("button", name="Object").click()
    rival.get_by_role("link", name="Withdraw the objection").wait_for()

    submitter.goto(address)
    submitter.get_by_role("link", name="Answer", exact=True).click()
    submitter.get_by_label("Answer").fill("That is another data set of the same name.")
    submitter.get_by_role("button", name="Answer").click()
    submitter.get_by_text("The submitter answers").wait_for()

    third.goto(address)
    assert third.get_by_text("another data set of the same name").is_visible()
    third.get_by_role("button", name="Second it").click()
    third.get_by_text("The vote is about to open").wait_for()
    assert not tick()
    for page in (rival, third, submitter):
        page.goto(address)
        page.get_by_role("link", name="See the vote").click()
        page.wait_for_url("**/proposals/*/")
    assert not submitter.get_by_role("button", name="Cast the ballot").count()
    for page, choice in ((rival, "Yes"), (third, "No")):
        page.get_by_role("radio", name=choice, exact=True).check()
        page.get_by_role("button", name="Cast the ballot").click()
        page.get_by_role("button", name="Change the ballot").wait_for()

    with days_later(15):
        assert not tick() and not tick()
        assert Proposal.objects.get().status == "rejected"
        public.goto("/")
        public.get_by_role("link", name="acme/unreleased").first.wait_for()
        assert public.goto(address).status == 200
    assert public.get_by_text("Not upheld").is_visible()
    assert "model card lists" not in public.content()
