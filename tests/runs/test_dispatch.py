"""Whose turn it is, and which device gets a run."""

from collections import Counter
from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from consortium.runs.execution import attempts
from consortium.runs.models import Attempt, Device, Purpose, Run, Worker
from consortium.runs.scheduler import dispatch, timeouts
from consortium.runs.scheduler.fair_share import FairShare, Waiting
from consortium.runs.submissions import planning
from consortium.spec.queue import Claim
from consortium.spec.release import PROCEDURE
from tests.support.environment import free_port
from tests.support.factories import (
    finish_run,
    make_delegate,
    make_model,
    make_organisation,
    make_protocol,
    make_submission,
    make_suite,
)
from tests.support.races import at_once
from tests.support.stand_ins.simulated_workers import SimulatedWorker, let_pass


@pytest.fixture
def suite(db):
    return make_suite(tasks=2)


def test_a_flood_from_one_organisation_does_not_hold_up_another(suite):
    flooder = make_delegate()
    for _ in range(3):
        make_submission(suite, delegate=flooder)
    make_submission(suite)
    worker = SimulatedWorker()
    order = [worker.work(seconds=60).organisation == flooder.organisation for _ in range(6)]
    assert order == [True, True, False, False, True, True]


def test_affiliates_share_their_turns(suite):
    parent = make_organisation()
    for organisation in (parent, make_organisation(affiliate_of=parent)):
        make_submission(suite, delegate=make_delegate(organisation))
    other = make_submission(suite).organisation
    worker = SimulatedWorker()
    assert [worker.work().organisation == other for _ in range(4)] == [False, False, True, True]


def test_the_consortiums_own_work_neither_starves_nor_is_starved(suite):
    for purpose in (Purpose.PANEL, Purpose.PILOT):
        for _ in range(3):
            planning.ensure_suite_runs(make_model(), suite, purpose)
    make_submission(suite)
    worker = SimulatedWorker()
    assert [worker.work().purpose for _ in range(6)][::2] == ["panel", "pilot", "submission"]


def test_free_devices_go_to_whoever_holds_fewest(suite):
    slow, quick = make_delegate(), make_delegate()
    for delegate in (slow, slow, quick, quick):
        make_submission(suite, delegate=delegate)
    assert SimulatedWorker().take().organisation == slow.organisation
    second = SimulatedWorker()
    assert {second.work().organisation for _ in range(3)} == {quick.organisation}


def test_each_model_goes_to_the_smallest_gpu_that_fits_it(suite):
    cpu = SimulatedWorker(device="cpu", gib=500, most_parameters=500_000_000)
    large, small = SimulatedWorker(gib=80), SimulatedWorker(gib=16)
    task, protocol = suite.ordered_tasks()[0], suite.protocol
    little, big, bigger = (
        planning.ensure_run(make_model(parameters=size), task, protocol, 0, Purpose.PILOT)
        for size in (10**8, 7 * 10**9, 8 * 10**9)
    )
    assert (small.offer(), large.offer(), cpu.offer()) == (little, big, None)
    large.work()
    assert large.offer() == bigger


def test_a_bfloat16_run_takes_a_processor_only_where_there_is_no_gpu(db):
    make_submission(make_suite(tasks=2, protocol=make_protocol(precision="bfloat16")))
    gpu, cpu = SimulatedWorker(), SimulatedWorker(device="cpu")
    assert gpu.take()
    assert cpu.take() is None
    let_pass(31)
    assert cpu.take()


def test_an_audit_never_goes_to_the_originals_worker(suite):
    first = SimulatedWorker()
    originals = [finish_run(run, worker=first.worker) for run in make_submission(suite).runs.all()]
    audit = planning.replicate(originals[0], Run.Mode.TRAIN)
    assert first.take() is None
    second = SimulatedWorker(gib=200)
    assert (first.take(), second.take()) == (None, audit)


def test_a_machine_that_fails_a_run_twice_leaves_it_to_another(db):
    submission = make_submission(make_suite(tasks=1))
    broken = SimulatedWorker()
    for _ in range(2):
        broken.take()
        broken.give_up("infrastructure")
    let_pass(20)
    assert SimulatedWorker(gib=200).work() == submission.runs.get()


def test_a_device_that_fails_again_and_again_rests(suite):
    make_submission(suite)
    broken = SimulatedWorker()
    for _ in range(2):
        broken.take()
        broken.give_up("infrastructure")
    assert broken.take() is None
    let_pass(5)
    assert broken.take()


def test_an_offer_that_goes_unheard_passes_to_another_device(db):
    make_submission(make_suite(tasks=1))
    deaf, sound = SimulatedWorker(gib=16), SimulatedWorker(gib=80)
    run = deaf.offer()
    let_pass(31)
    deaf.check_in()
    assert sound.take() == run


@pytest.mark.parametrize("word", [{"paused": "Its disk is full."}, {"devices": []}])
def test_a_worker_that_pauses_or_leaves_loses_its_offer(suite, word):
    make_submission(suite)
    worker = SimulatedWorker()
    assert worker.offer()
    worker.check_in(**word)
    assert worker.offer() is None


def test_a_submission_is_taken_while_the_broker_is_down(transactional_db, settings, caplog):
    settings.CELERY_BROKER_URL = f"redis://127.0.0.1:{free_port()}/0"
    suite, worker = make_suite(tasks=1), SimulatedWorker()
    submission = make_submission(suite)
    assert "the broker took no message" in caplog.text
    assert worker.work() == submission.runs.get()


@pytest.mark.slow
def test_200_workers_claiming_at_once_never_share_a_run(transactional_db, settings, monkeypatch):
    settings.CELERY_BROKER_URL = "memory://"
    suite = make_suite(tasks=10)
    runs = [run.pk for _ in range(2) for run in make_submission(suite).runs.all()]
    identity = dict.fromkeys(("machine", "process"), "0" * 32)
    enrolled = Worker.objects.bulk_create(Worker(name=f"w{n}", token_digest=n) for n in range(200))
    Device.objects.bulk_create(
        Device(worker=worker, name="cuda:0", memory_bytes=2**36, procedure=PROCEDURE, **identity)
        for worker in enrolled
    )
    monkeypatch.setattr(timeouts, "silence", lambda: timedelta(hours=1))
    at_once(*[dispatch.offer_runs] * 8)
    offers = dict(Device.objects.values_list("worker", "offer"))

    def race(worker, wanted):
        """Each claims its own offer, or else one that is another's."""
        lease = attempts.claim(
            worker, offers[worker.pk] or wanted, Claim(**identity, device="cuda:0")
        )
        return worker.pk, Attempt.objects.get(pk=lease.attempt).run_id

    answers = at_once(*(partial(race, worker, runs[n % 20]) for n, worker in enumerate(enrolled)))
    won = [answer for answer in answers if isinstance(answer, tuple)]
    assert sorted(run for _, run in won) == sorted(runs)
    assert sorted(Attempt.objects.values_list("device__worker", "run")) == sorted(won)


def test_one_offer_claimed_many_times_at_once_gives_one_lease(transactional_db, settings):
    settings.CELERY_BROKER_URL = "memory://"
    make_submission(make_suite(tasks=1))
    worker = SimulatedWorker()
    claim = Claim(**worker.identity, device="cuda:0")
    leases = at_once(*[partial(attempts.claim, worker.worker, worker.offer().pk, claim)] * 8)
    assert {lease.attempt for lease in leases} == {str(Attempt.objects.get().pk)}


@pytest.mark.slow
@given(st.lists(st.sampled_from("abcd"), min_size=1, max_size=40))
def test_no_lane_waits_for_more_than_one_turn_of_each_other(lanes):
    turns = FairShare(
        [Waiting(n, lane, frozenset({1}), model=n) for n, lane in enumerate(lanes)],
    )
    order = []
    while turn := turns.take([1]):
        order.append(turn[0])
        turns.give_back(turn[0].lane, seconds=60)
    assert sorted(each.run for each in order) == list(range(len(lanes)))
    served = Counter()
    for position, each in enumerate(order):
        still_waiting = {later.lane for later in order[position:]}
        assert served[each.lane] == min(served[lane] for lane in still_waiting)
        assert each.run == min(o.run for o in order[position:] if o.lane == each.lane)
        served[each.lane] += 1


def test_a_device_keeps_to_its_model_until_that_lane_is_four_hours_ahead(db):
    suite, vendor = make_suite(tasks=4), make_delegate()
    first, second = (make_submission(suite, delegate=vendor) for _ in range(2))
    first.runs.update(not_before=timezone.now() + timedelta(hours=1))
    worker = SimulatedWorker()
    assert worker.work().model == second.model
    first.runs.update(not_before=None)
    assert worker.take().model == second.model
    following = worker.client.get(f"/api/v1/worker/attempts/{worker.lease['attempt']}/next-model")
    assert following.json()["id"] == first.model.hub_id

    rival = make_submission(suite)
    worker.report()
    assert worker.work(seconds=4 * 3600).model == second.model
    assert [worker.work().model for _ in range(5)] == [rival.model] * 4 + [first.model]
