"""Two sites that differ only in a vendor's held results give everyone else the same replies.

Both have the same clock and random bytes, so that only the queue's counts need be left out.
"""

import itertools
import json
import re

import lxml.html
import pytest
from django.test import Client

from consortium.operations.tick import tick
from consortium.previews.models import Preview
from consortium.runs.submissions import submitting
from tests.support import factories as make
from tests.support.crawling import crawl, every_address
from tests.support.launches import PRIVATE, TOKEN, prove
from tests.support.stand_ins.hub import fake_weights
from tests.support.stand_ins.simulated_workers import ADAPTER, SimulatedWorker
from tests.support.twins import fixed_fate, number_on_from

pytestmark = [pytest.mark.django_db, pytest.mark.slow]
# Each model, its suite version, and how far its held submission has come. The rival has had the
# first one published on the earlier version.
HELD = (
    ("acme/older", "2.0", "finished"),
    *(
        (f"acme/{kind}-{stage}", "1.0", stage)
        for stage in ("finished", "running", "queued")
        for kind in ("public", "private")
    ),
)
RESTING = {"paused": "It leaves the rest to the other worker."}


class Site:
    def __init__(self, hub, fate):
        self.fate = fate
        for size, (name, *_) in enumerate(HELD, start=1):
            files = make.model_files(**{"model.safetensors": fake_weights(1000 * size)})
            hub.add_model(name, files, **PRIVATE if "private" in name else {})
        make.set_bylaws(review_days=0, retest_share=0, retrain_share=0, submission_quota=20)
        tasks = [make.make_task(name, test=8) for name in ("one", "two")]
        old = make.make_suite("1.0", tasks[:1], peak_rates=[2e-4])
        self.suites = {"1.0": old, "2.0": make.make_suite("2.0", tasks, previous=old)}
        self.holder = make.make_delegate(kind="vendor", name="Acme")
        prove(hub, self.holder, "acme")
        self.people = {"rival": make.make_delegate(kind="vendor"), "member": make.make_delegate()}
        self.tokens = {role: make.bearer(delegate) for role, delegate in self.people.items()}
        first = submitting.submit(self.people["rival"], old, "acme/older").submission
        self.older = make.finish_submission(first)
        make.pass_audits(self.older)
        assert not tick()
        self.trusted = [SimulatedWorker(trusted=True) for _ in range(2)]
        self.stranger = SimulatedWorker()

    def play(self, held, addresses=None):
        """Every reply that an outsider gets, and the addresses that were read."""
        self.replies = {}
        with self.fate.future():
            self.hold(held)
            self.arrive()
            self.read("before", [f"/models/{name}/" for name, *_ in HELD])
            self.ask_for_everything()
            self.read("queued", ["/queue/", "/api/v1/queue", "/api/v1/submissions", "/quota/"])
            self.work()
            addresses = addresses or list(every_address())
            self.read("after", addresses)
        return self.replies, addresses

    def hold(self, held):
        self.fate.step("holding", 1)
        free = list(self.trusted)
        for worker in self.trusted:
            worker.check_in(**RESTING)
        for model, slug, stage in held:
            terms = {"hold": True, "peak": slug == "1.0"}
            submission = submitting.submit(
                self.holder, self.suites[slug], model, **terms
            ).submission
            unfinished = submission.runs.exclude(state="done")
            while stage != "queued" and unfinished.count() > (stage == "running"):
                assert free[-1].work(seconds=600)
            if stage == "running":
                assert free[-1].take() in unfinished and free.pop().heartbeat().status_code == 204
            for worker in self.trusted:
                worker.check_in(**RESTING)
            assert not tick() and submission.results.exists() == (stage == "finished")
        number_on_from(1_000_000)

    def arrive(self):
        self.fate.step("arriving", 2)
        self.clients = {"anonymous": Client(), "worker": self.stranger.client}
        for role, delegate in self.people.items():
            self.clients[role] = Client(headers=self.tokens[role])
            self.clients[role].force_login(delegate, "django.contrib.auth.backends.ModelBackend")

    def ask_for_everything(self):
        """The member submits on the pages, and holds. The others try the API."""
        for (model, slug, _), role in itertools.product(HELD, self.clients):
            named, peak = {"model": model, "suite": slug}, slug == "1.0"
            for terms in ({}, {"hold": True, "peak": peak}):
                self.send(role, "/api/v1/checks", named | terms)
            if role == "member":
                self.send(role, "/submit/", named | {"check": ""})
                self.send(role, "/submit/", named | {"hold": "on"})
                continue
            self.send(role, "/api/v1/previews", named)
            if slug == "2.0":
                self.send(role, f"/api/v1/results/{self.older.pk}/carry-over", {"suite": slug})
            for _ in ("first", "again"):
                self.send(role, "/api/v1/submissions", named | {"peak": peak})

    def work(self):
        """The untrusted worker does all that it is given."""
        worker = self.stranger
        for turn in itertools.count():
            self.fate.step(f"turn {turn}", 3 + turn / 10)
            if run := worker.take():
                attempt = f"/api/v1/worker/attempts/{worker.lease['attempt']}"
                self.replies["worker", "lease", turn] = 200, json.dumps(worker.lease)
                self.read(turn, [f"{attempt}/next-model"], ["worker"])
                adapter = ADAPTER if run.mode == "train" else None
                assert worker.report(adapter=adapter).status_code == 204
                continue
            assert not tick()
            if not (worker.offer() or Preview.objects.filter(finished_at=None).exists()):
                return

    def send(self, role, address, body):
        key = role, address, len(self.replies)
        self.fate.step(str(key), 2 + len(self.replies) / 1000)
        as_json = {"content_type": "application/json"} if address.startswith("/api/") else {}
        answer = self.clients[role].post(address, body, follow=True, **as_json)
        self.replies[key] = answer.status_code, answer.text

    def read(self, moment, addresses, roles=None):
        for role, address in itertools.product(roles or self.clients, addresses):
            if role != "worker" or address.startswith("/api/"):  # To a page it is anonymous.
                self.fate.step(address)
                [(status, text)] = crawl(self.clients[role], [address]).values()
                if status == 200 and address in WITHOUT_COUNTS:
                    text = WITHOUT_COUNTS[address](text)
                self.replies[role, address, moment] = status, text


def queue_route(text):
    queue = json.loads(text)
    for entry in list(queue["items"]):
        if (entry["purpose"], entry["organisation"]) == ("submission", None):
            assert {key for key in entry if entry[key]} <= {"purpose", "waiting", "running"}
            queue["items"].remove(entry)
    for device in queue["devices"]:
        device["state"] = device["state"].replace("working", "paused")
    return json.dumps(queue)


def queue_page(text):
    page = lxml.html.fromstring(text)
    for row in page.xpath("//tr[normalize-space(th) = 'Submission runs']"):
        counts = r"Submission runs \d+ running, \d+ waiting (Running|Waiting)\. not yet known"
        assert re.fullmatch(counts, " ".join(row.text_content().split()))
        row.drop_tree()
    return " ".join(page.text_content().replace("working", "paused").split())


def metrics(text):
    counts = r'(runs|submissions|attempts){|longest_wait_seconds |waiting_\w+{memory_gib="\+Inf"'
    return re.sub(rf"(?m)^consortium_({counts}).*\n", "", text)


def ledger(text):
    """Its hours are those that the queue showed a device as busy. Whose they are stays unsaid."""
    return "acme" in re.sub(r"acme/(older|\w+-(finished|running|queued)) on", "", text.lower())


# How many runs wait, go on and have ended, since when, and which devices are busy.
WITHOUT_COUNTS = {"/api/v1/queue": queue_route, "/queue/": queue_page, "/metrics": metrics}
WITHOUT_COUNTS |= dict.fromkeys(
    ("/ledger/", "/ledger.csv", "/api/v1/ledger", "/api/v1/ledger.csv"), ledger
)


def test_held_results_change_no_reply_to_anyone_else(hub, settings, caplog):
    settings.HUB_TOKEN = TOKEN
    caplog.set_level("ERROR", "django.request")
    with fixed_fate() as fate:
        site = Site(hub, fate)
        with_held, addresses = site.play(HELD)
        without, _ = site.play((), addresses)
    assert [key for key in with_held | without if with_held.get(key) != without.get(key)] == []

    done = [(role, address) for (role, address, _), (status, _) in without.items() if status < 300]
    assert done.count(("rival", "/api/v1/submissions")) > 8 < done.count(("worker", "lease"))
    assert len(done) > 600
