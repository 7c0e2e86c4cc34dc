"""Secrecy belongs to the row, through every way in which a task can come or change."""

import io

import pyarrow
import pyarrow.parquet
import pytest
from django.core import mail

from consortium.core import blobs, storage
from consortium.governance import fingerprinting, proposals, secrecy
from consortium.members.mail import deliver
from consortium.spec.errors import Refusal
from consortium.spec.task import TaskDefinition
from consortium.suites import exposure, sealing, store
from consortium.suites.models import Overlap, TaskRows
from consortium.taskdata import task_data
from consortium.taskdata.documents import read_document
from consortium.taskdata.freezing import freeze
from tests.support import factories as make
from tests.support import riddles
from tests.support.pages import Visitor
from tests.support.riddles import definition, files, read, split, splits, task_of

UNDIVIDED, DIVIDED = files(range(100)), files(range(40), test=range(40, 60))


@pytest.fixture(autouse=True)
def first_version(suite):
    make.set_bylaws(task_service_days=0, overlap_days=0)


def add(assembly, data=DIVIDED, by=None, draft=False, **written):
    return assembly.propose(
        "add_task", by, definition=definition(**written), files=data, draft=draft
    )


def serving(assembly, data=DIVIDED, **written):
    added = assembly.decide("add_task", definition=definition(**written), files=data)
    assert added.status == "enacted"
    return task_of(added)


def amend(assembly, proposal, data=None, **written):
    proposals.amend(assembly.proposer, proposal, definition=definition(**written), files=data or {})
    return task_of(proposal)


def name_custodians(assembly, task, *delegates):
    terms = {"task": task.digest, "custodians": [each.organisation.slug for each in delegates]}
    assert assembly.decide("name_custodians", **terms).status == "enacted"


class TestSplitsStay:
    @pytest.mark.slow
    @pytest.mark.parametrize("sealed", [True, False])
    def test_through_new_wording_other_columns_another_format_and_more_rows(self, assembly, sealed):
        proposal = add(assembly, UNDIVIDED, sealed=sealed)
        first = splits(task_of(proposal))
        assert list(map(len, first.values())) == [64, 16, 20]
        for wording in ("longer", "lettered", "hinted"):
            assert splits(amend(assembly, proposal, sealed=sealed, wording=wording)) == first

        grown = [{"id": n} | row for n, row in enumerate(riddles.rows(range(199, -1, -1)))]
        data = {"grown.csv": riddles.as_csv(grown)}
        last = splits(amend(assembly, proposal, data, sealed=sealed, wording="hinted"))
        assert all(first[name] < last[name] for name in first) and len(last["test"]) == 40

    def test_when_a_context_is_added_to_the_file_and_dropped_again(self, assembly):
        def data(*columns):
            rows = [
                row | {"hint": f"A hint for no. {n}."}
                for n, row in enumerate(riddles.rows(range(100)))
            ]
            kept = [
                {name: row[name] for name in ("question", "a", "b", "right", *columns)}
                for row in rows
            ]
            return {"items.csv": riddles.as_csv(kept)}

        proposal = add(assembly, data("hint"), wording="hinted")
        first = splits(task_of(proposal))
        assert splits(amend(assembly, proposal, data(), wording="longer")) == first
        proposals.withdraw(assembly.proposer, proposal)
        assert splits(task_of(add(assembly, data("hint"), wording="hinted"))) == first

    def test_where_parquet_hides_the_columns_that_were_not_read(self, assembly):
        table = pyarrow.Table.from_pylist(riddles.rows(range(100)))
        pyarrow.parquet.write_table(table, file := io.BytesIO())
        proposal = add(assembly, {"items.parquet": file.getvalue()})
        first = splits(task_of(proposal))
        assert splits(amend(assembly, proposal, wording="hinted")) == first

    def test_under_a_cap(self, assembly):
        caps = {"train": 30, "validation": 5, "test": 10}
        make.make_suite("1.1", 1, protocol=make.make_protocol(name="small", caps=caps))
        proposal = add(assembly, UNDIVIDED)
        first = splits(task_of(proposal))
        assert splits(amend(assembly, proposal, files(range(300)), wording="longer")) == first

    def test_when_a_withdrawn_task_is_proposed_again(self, assembly):
        proposals.withdraw(assembly.proposer, withdrawn := add(assembly, UNDIVIDED))
        first = splits(task_of(withdrawn))
        again = splits(task_of(add(assembly, files(range(150)), wording="longer")))
        assert all(first[name] <= again[name] for name in first)

    def test_but_nobody_can_work_out_a_sealed_draw(self, assembly):
        one, other = (add(assembly, UNDIVIDED, by, draft=True) for by in assembly.delegates[:2])
        assert len(split(task_of(one), "test") & split(task_of(other), "test")) < 15

    def test_new_reasons_alone_freeze_nothing_again(self, assembly):
        task = task_of(proposal := add(assembly, UNDIVIDED, sealed=False))
        caps = {"train": 30, "validation": 5, "test": 10}
        make.make_suite("1.1", 1, protocol=make.make_protocol(name="small", caps=caps))
        proposals.amend(assembly.proposer, proposal, "Better reasons.")
        assert task_of(proposal) == task


class TestNoReadableRowIsSealed:
    def test_by_amendment(self, assembly):
        proposal = add(assembly, UNDIVIDED, sealed=False)
        with pytest.raises(Refusal, match="all 100 have been readable"):
            amend(assembly, proposal)
        assert split(amend(assembly, proposal, files(range(110))), "test") == set(range(100, 110))

    @pytest.mark.parametrize("wording", riddles.WORDINGS)
    def test_from_a_public_task(self, assembly, wording):
        serving(assembly, sealed=False)
        data = files(range(100, 140), test=range(35, 70), suffix="csv")
        with pytest.raises(Refusal, match="Of the 35 sealed test rows of twin, 25 have been read"):
            add(assembly, data, name="twin", wording=wording)

    def test_from_a_downloaded_snapshot(self, assembly):
        items = store.items(serving(assembly, sealed=False), "test")
        tested = [riddles.rows([0])[0] | {"question": item.prompt} for item in items]
        data = files(range(100, 140), test=[0]) | {"test.jsonl": riddles.as_jsonl(tested)}
        with pytest.raises(Refusal, match="20 have been readable"):
            add(assembly, data, name="twin", wording="longer")

    def test_but_a_draft_has_shown_nothing(self, assembly, client):
        draft = add(assembly, sealed=False, draft=True)
        public = task_of(draft)
        assert read(client, assembly.proposer, public, "test") == set(range(40, 60))
        assert not read(client, assembly.seconder, public, "train", "test")
        assert split(amend(assembly, draft), "test") == set(range(40, 60))
        proposals.introduce(assembly.proposer, draft)
        assert not read(client, assembly.seconder, public, "test")
        assert client.get(f"/tasks/{public.digest}/").status_code == 404

    def test_by_a_draft_that_was_overtaken(self, assembly):
        draft = add(assembly, draft=True)
        add(assembly, by=assembly.seconder, sealed=False)
        page = Visitor(assembly.proposer).read(draft.get_absolute_url())
        assert "20 have been readable" in page and "Put it to the members" not in page
        with pytest.raises(Refusal, match="20 have been readable"):
            proposals.introduce(assembly.proposer, draft)

    def test_but_a_short_cell_with_another_answer_is_another_row(self, assembly):
        def words(name, sealed, answer):
            written = definition(sealed, name=name).partition("kind:")[0]
            written += (
                f'kind: generation\nprompt: "{name} {{word}}"\nscoring: {{metric: exact_match}}'
            )
            rows = [{"word": f"word{n}", "right": f"{answer}{n}"} for n in range(50)]
            data = {"words.jsonl": riddles.as_jsonl(rows)}
            return task_of(assembly.propose("add_task", definition=written, files=data))

        words("plural", False, "words")
        assert words("french", True, "mot").spec.sizes.test == 10


class TestNoSealedRowIsShown:
    def test_by_leaving_the_seal_out_of_an_amendment(self, assembly):
        proposal = add(assembly)
        with pytest.raises(Refusal, match="would let members read 20 of the sealed test rows"):
            amend(assembly, proposal, sealed=False)
        with pytest.raises(Refusal, match="cannot lift the seal"):
            amend(assembly, proposal, files(range(100, 150)), sealed=False)
        assert task_of(proposal).is_sealed and proposal.revision == 1

    def test_as_practice(self, assembly):
        proposal = add(assembly)
        with pytest.raises(Refusal, match="would let members read 5 of"):
            amend(assembly, proposal, files(range(45), test=range(45, 60)))

    def test_by_an_outsider_whose_guess_goes_on_record(self, assembly):
        task, guesser = serving(assembly), assembly.seconder
        add(assembly, files(range(100, 150)), guesser, draft=True, name="cold", sealed=False)
        assert guesser.organisation not in exposure.seen_by(task)
        with pytest.raises(Refusal, match="holds 2 of the sealed test rows of riddles"):
            add(assembly, files(range(58, 90)), guesser, draft=True, name="warm", sealed=False)
        assert guesser.organisation in exposure.seen_by(task)

    def test_by_a_draft_that_was_made_first(self, assembly):
        draft = add(assembly, files(range(58, 90)), assembly.seconder, draft=True, sealed=False)
        task = task_of(add(assembly))
        with pytest.raises(Refusal, match="would let members read 2 of"):
            proposals.introduce(assembly.seconder, draft)
        assert assembly.seconder.organisation in exposure.seen_by(task)

    @pytest.mark.slow
    def test_by_opening_another_wording_of_it(self, assembly):
        old = serving(assembly)
        assembly.decide("release_suite", slug="2.0")
        terms = {"task": "riddles", "definition": definition(wording="longer"), "files": DIVIDED}
        replacement = assembly.put("replace_task", **terms)
        assert "20 are those of the task it replaces" in proposals.cautions(replacement)[0]
        assert assembly.pass_together(replacement) == ["enacted"]
        assembly.decide("release_suite", slug="3.0")
        with pytest.raises(Refusal, match="still serves in Suite 3"):
            assembly.propose("open_task", task=old.digest)

    def test_until_its_proposer_has_a_withdrawn_task_opened(self, assembly):
        task = task_of(proposal := add(assembly))
        with pytest.raises(Refusal, match="before the members"):
            assembly.propose("open_task", task=task.digest)
        proposals.withdraw(assembly.proposer, proposal)
        with pytest.raises(Refusal, match="until a vote has opened riddles"):
            add(assembly, sealed=False)
        with pytest.raises(Refusal, match="its proposer's own"):
            assembly.propose("open_task", assembly.seconder, task=task.digest)
        assert assembly.decide("open_task", task=task.digest).status == "enacted"
        assert not task_of(add(assembly, sealed=False)).is_sealed


class TestRenewal:
    @pytest.mark.parametrize("data", [DIVIDED, UNDIVIDED])
    @pytest.mark.parametrize("cause", ["", "defeated", "compromised"])
    def test_needs_more_than_a_new_salt(self, assembly, cause, data):
        serving(assembly, data)
        terms = {"task": "riddles", "cause": cause, "definition": definition(), "files": data}
        with pytest.raises(Refusal, match=r"20 (of its )?test rows"):
            assembly.propose("replace_task", **terms)

    def test_compromised_rows_are_never_sealed_again(self, assembly):
        serving(assembly)
        assembly.decide("retire_task", task="riddles", cause="compromised")
        with pytest.raises(Refusal, match=r"5 have been readable .* compromised"):
            add(assembly, files(range(40), test=range(55, 80)))

    def test_one_version_does_not_test_a_sealed_row_twice(self, assembly):
        serving(assembly)
        with pytest.raises(Refusal, match="as riddles: 5 of the 25"):
            add(assembly, files(range(40), test=range(55, 80)), name="twin")


class TestCustodiansAndExposure:
    @pytest.mark.slow
    def test_follow_an_amendment(self, assembly, client):
        first = task_of(proposal := add(assembly))
        _, early, late = assembly.delegates
        name_custodians(assembly, first, early, late)
        assert len(read(client, early, first, "test")) == 20
        task = amend(assembly, proposal, title="Puzzles", wording="longer")
        assert set(sealing.custodians(task)) == {early.organisation, late.organisation}

        suite = make.make_suite("2.0", [task])
        assert late.organisation.slug not in exposure.by_version()[suite.pk]
        assert len(read(client, late, first, "test")) == 20
        for reader in (early, late):
            result = make.publish(suite, delegate=reader)
            shown = client.get(f"/api/v1/results/{result.pk}").json()
            assert shown["exposure"]["tasks"] == ["riddles"]

    @pytest.mark.parametrize(("test", "follow"), [(range(55, 80), True), (range(60, 80), False)])
    def test_follow_the_rows_through_a_renewal(self, assembly, client, test, follow):
        name_custodians(assembly, old := serving(assembly), custodian := assembly.seconder)
        read(client, custodian, old, "test")
        terms = {"definition": definition(), "files": files(range(40), test=test)}
        new = task_of(assembly.propose("replace_task", task="riddles", **terms))
        assert (custodian.organisation in sealing.custodians(new)) == follow
        assert (custodian.organisation in exposure.seen_by(new)) == follow

    @pytest.mark.slow
    def test_one_that_is_voted_out_reads_no_earlier_text_either(self, assembly, client):
        first = task_of(proposal := add(assembly))
        name_custodians(assembly, first, custodian := assembly.seconder)
        name_custodians(assembly, amend(assembly, proposal, wording="longer"))
        assert not read(client, custodian, first, "test")

    def test_one_that_is_no_longer_a_member_reads_nothing(self, assembly, client):
        task, custodian = serving(assembly), make.make_delegate(kind="associate")
        assembly.decide("release_suite", slug="2.0")
        name_custodians(assembly, task, custodian)
        assert len(read(client, custodian, task, "test")) == 20
        assembly.decide("change_role", organisation=custodian.organisation.slug, role="vendor")
        assert not read(client, custodian, task, "test") and not sealing.custodians(task)


class TestTasksStoredWithoutFingerprints:
    def forget(self):
        Overlap.objects.all().delete()
        TaskRows.objects.all().delete()

    def stored(self, data, **written):
        """As the last release froze it: by its wording, and with no memory."""
        parsed = read_document(definition(**written), "", TaskDefinition)
        frozen = freeze(parsed, task_data.from_upload(data), make.make_protocol().spec)
        return store.store_task(frozen.task, frozen.snapshots.values())

    @pytest.mark.parametrize("wording", ["plain", "longer", "lettered"])
    def test_their_rows_are_known_by_their_items_alone(self, assembly, wording):
        make.make_suite("2.0", [self.stored(DIVIDED, sealed=False, wording=wording)])
        with pytest.raises(Refusal, match="20 have been readable"):
            add(assembly, name="twin", wording="longer" if wording == "plain" else "plain")

    def test_and_by_their_uploads_where_the_wording_hides_their_cells(self, assembly):
        proposal = add(assembly, UNDIVIDED, wording="hinted")
        first = splits(task_of(proposal))
        self.forget()
        assert splits(amend(assembly, proposal, wording="plain")) == first

    def test_an_upload_that_is_out_of_reach_is_waited_for(self, assembly):
        (digest,) = (
            add(assembly, UNDIVIDED, wording="hinted").motion["entering"]["uploads"].values()
        )
        content = blobs.read(digest)
        self.forget()
        storage.delete(blobs.name_of(digest))
        with pytest.raises(storage.StorageFault):
            fingerprinting.catch_up()
        blobs.store(content)
        assert not TaskRows.objects.exists()

    @pytest.mark.slow
    def test_members_hear_of_a_seal_that_did_not_hold(self, assembly, client):
        old, new = (self.stored(UNDIVIDED, wording=each) for each in ("plain", "longer"))
        sound = self.stored(files(range(200, 300)), name="sound")
        make.make_suite("2.0", [old])
        make.make_suite("3.0", [new, sound])
        leaked = len(split(new, "test") - split(old, "test"))
        for _ in range(2):
            fingerprinting.advance()
        deliver()

        words = f"Of the 20 sealed test rows of riddles, {leaked} have been readable"
        told = [each for each in mail.outbox if f"/tasks/{new.digest}/" in each.body]
        assert len(told) == len(assembly.delegates) and words in told[0].body
        for page in ("/waiting/", f"/tasks/{new.digest}/"):
            assert words in Visitor(assembly.seconder).read(page)
        assert words in client.get(f"/api/v1/tasks/{new.digest}").json()["leak"]
        assert secrecy.leak_in(sound) is None
