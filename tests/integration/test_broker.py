import signal

import pytest

from crossdock.stages import STAGES
from support.scripted import Answer
from support.systems import eventually, goods, skus, tally
from support.things import things

QUEUES = [f"queues/crossdock.{name}" for name in (*STAGES, "dlq", "retry.0.05")]
EXCHANGES = [f"exchanges/crossdock{ending}" for ending in ("", ".dlx", ".events", ".retry.0.05")]


@pytest.mark.parametrize("count", ["abc", -1, 2**62, {"a": [1.5, None]}], ids=repr)
def test_a_sound_message_with_a_senseless_retry_count_is_handled(without, erp, drop, tmp_path, count):
    deployment, headers = without("transform"), {"x-retry-count": count}
    erp.stock(2)
    job = deployment.job(erp.profile, drop, goods())
    deployment.amqp.publish({"job": job, "correlationId": job}, headers=headers)
    [batch] = eventually(lambda: deployment.amqp.take("crossdock.transform"))
    deployment.amqp.publish(batch.body, "transform", headers=headers)
    deployment.start("transform")
    assert (tally(deployment.finished(job, 50)), skus(tmp_path)) == ({"read": 2, "created": 2}, [1, 2])


@pytest.mark.parametrize("status", [400, 500])
def test_an_error_page_of_two_megabytes_is_a_short_reason_in_the_dead_letter(cd, erp, api, status):
    page = b"<html><h1>Broken</h1>" + b"".join(b"<p>%d</p>" % n for n in range(200_000))
    api.script = lambda *_: Answer(status, page, {"Content-Type": "text/html"})
    erp.stock(2)
    cd.run(job := cd.job(erp.profile, api.profile(), things(), retry={"max": 1, "delays": [0]}), status=1)
    reasons = [letter["error"] for letter in cd.letters(job)]
    assert len(reasons) == 2
    assert all("Broken" in it and str(status) in it and "<p>" not in it and len(it) < 5000 for it in reasons)


def test_500_records_of_100_kb_travel_in_small_batches_though_they_were_read_as_one(cd, erp, drop, tmp_path):
    erp.stock(500)
    mapping = goods()
    mapping["transformation"]["fields"]["terms"] = {"value": "x" * 100_000}
    tap = cd.amqp.tap(("crossdock", "execute"))
    assert tally(cd.run(cd.job(erp.profile, drop, mapping, batchSize=500))) == {"read": 500, "created": 500}
    assert max(len(message.body) for message in cd.amqp.take(tap)) < 3.1 * 2**20
    assert skus(tmp_path) == list(range(1, 501))


@pytest.mark.parametrize("thing", QUEUES + EXCHANGES)
def test_a_deleted_queue_or_exchange_is_declared_again(without, erp, drop, thing):
    deployment, (kind, name) = without(), thing.split("/")
    erp.stock(2)
    erp.execute("update goods set name = null where id = 2")
    job = deployment.job(erp.profile, drop, goods(cursor=None))
    deployment.run(job, status=3)
    deployment.servers.manage("DELETE", path := f"{kind}/{deployment.servers.vhost}/{name}")
    run, inbox = deployment.begin(job), deployment.amqp.tap()
    assert tally(deployment.finished(run, 50)) == {"read": 2, "updated": 1, "failed": 1}
    deployment.amqp.publish({"job": job, "correlationId": run}, reply_to=inbox)
    eventually(lambda: deployment.amqp.take(inbox))  # The reply follows the event.
    assert deployment.servers.manage("GET", path)["name"] == name


def test_a_replayed_record_gets_all_its_retries_again_and_stays_one_letter(cd, erp, api):
    erp.stock(1)
    api.script = lambda *_: Answer(422, {"message": f"refusal {len(api.calls)}"})
    job = cd.job(erp.profile, api.profile(), things(), retry={"maxPermanent": 2, "delays": [0]})
    [before] = cd.run(job, status=1)["failures"]
    cd.replay(job, status=1)
    [after] = cd.letters(job, "--status", "all")
    assert ("refusal 3" in before["error"], "refusal 6" in after["error"]) == (True, True)
    assert (after["id"], after["status"], after["retries"]) == (before["id"], "pending", 2)


def test_a_trigger_with_an_id_that_was_stored_but_not_acked_starts_one_run(without, erp, drop, tmp_path):
    deployment = without("ingest")
    doomed = deployment.start_rigged("ingest", "before 1 aio_pika:IncomingMessage.ack")
    erp.stock(2)
    job, inbox = deployment.job(erp.profile, drop, goods()), deployment.amqp.tap()
    deployment.amqp.publish({"job": job, "correlationId": job}, reply_to=inbox)
    assert doomed.popen.wait(60) == -signal.SIGKILL
    deployment.start("ingest")
    eventually(lambda: deployment.amqp.take(inbox))
    assert (len(deployment.json("runs", "list", job)), skus(tmp_path)) == (1, [1, 2])
