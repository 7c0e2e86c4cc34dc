"""The consortium's own words: resolutions, and what the operator sets."""

from consortium.members import resolutions
from tests.support.factories import make_delegate, publish
from tests.support.outbox import letters
from tests.support.pages import Visitor


def test_the_shipped_fair_use_text_stands_beside_every_citation(suite, client):
    text = Visitor().read("/resolutions/fair-use/")
    for words in ("suite version", "the date", "result's id", "never compared as if"):
        assert words in text
    assert "/resolutions/fair-use/" in client.get(f"/results/{publish(suite).pk}/").text


def test_a_text_is_voted_in_and_every_version_is_kept(assembly, suite, client):
    vendor = make_delegate(kind="vendor")
    assert client.get("/resolutions/run-rules/").status_code == 404
    for text in ("Declare it.\r\n\r\nNo <b>tricks</b>.", "Declare it.\n\nNo tuning on tests."):
        proposal = assembly.decide("adopt_resolution", topic="run-rules", text=text)
    motion = Visitor().read(proposal.get_absolute_url())
    assert "Strikes out No <b>tricks</b>. Puts in No tuning on tests." in motion
    assert "No tuning on tests" in Visitor().read("/resolutions/run-rules/")
    assert "no longer in force" in Visitor().read("/resolutions/run-rules/1/")
    versions = client.get("/api/v1/resolutions/run-rules").json()["items"]
    assert [each["number"] for each in versions] == [2, 1]
    assert len(letters(vendor, "Enacted")) == 2
    assert "subject to the consortium's run rules" in Visitor(vendor).read("/submit/")


def test_a_new_text_starts_from_the_one_in_force(assembly):
    form = Visitor(assembly.proposer).form("/proposals/new/adopt_resolution/?topic=fair-use")
    assert form.fields["text"] == resolutions.current("fair-use").text
    assert "already in force" in form.refused(rationale="Ours.").text
    page = form.accepted(rationale="Ours.", text=form.fields["text"] + "\n\nLink to it.")
    assert "Puts in Link to it." in page


def test_of_two_texts_on_one_topic_the_later_is_void(assembly):
    both = [assembly.put("adopt_resolution", topic="terms", text=text) for text in ("A.", "B.")]
    assert assembly.pass_together(*both) == ["enacted", "void"]
    assert resolutions.current("terms").text == "A."


def test_the_operator_sets_a_logo_an_about_page_and_a_contact(db, client, settings, tmp_path):
    assert client.get("/logo").status_code == 404
    settings.CONSORTIUM_LOGO, settings.CONSORTIUM_ABOUT = tmp_path / "a.svg", tmp_path / "a.txt"
    settings.CONSORTIUM_LOGO.write_text("<svg/>")
    settings.CONSORTIUM_ABOUT.write_text("\ufeffWe are <small>.\r\n\r\nSee https://lab.example/.")
    settings.CONSORTIUM_CONTACT = "office@lab.example"
    page = client.get("/about/").text
    for part in ('src="/logo"', "<p>We are &lt;small&gt;.</p>", "mailto:office@lab.example"):
        assert part in page
    logo = client.get("/logo")
    assert (logo["Content-Type"], logo.getvalue()) == ("image/svg+xml", b"<svg/>")
