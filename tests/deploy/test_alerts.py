"""promtool plays made-up series to the rules. test_running.py shows that the real ones have these names."""

import re

import pytest
import yaml

from deploy.tools import DEPLOY, ROOT, alerts, from_prometheus, run
from docs.pages import anchors

STORE, BROKER = 'crossdock_store_up{instance="a"}', 'crossdock_broker_up{instance="a"}'
WORKERS = 'crossdock_workers{stage="execute"}'
HEALTHY = 'crossdock_worker_healthy{job="crossdock", instance="w", stage="execute"}'
STARTED = 'process_start_time_seconds{job="crossdock", instance="w"}'
IDLE = 'crossdock_seconds_since_progress{crossdock_job="orders"}'
OVERDUE = 'crossdock_job_overdue{crossdock_job="orders"}'
FAILING = 'crossdock_job_failing{crossdock_job="orders"}'
LETTERS = 'crossdock_dead_letters_pending{crossdock_job="orders"}'
CONSUMERS = 'rabbitmq_detailed_queue_consumers{vhost="/", queue="crossdock.ingest"}'
READY = 'rabbitmq_detailed_queue_messages_ready{vhost="/", queue="crossdock.execute"}'
MEMORY, DISK = "rabbitmq_alarms_memory_used_watermark", "rabbitmq_alarms_free_disk_space_watermark"
PEERS = "rabbitmq_unreachable_cluster_peers_count"

WELL = {
    **dict.fromkeys([STORE, BROKER, WORKERS, HEALTHY, STARTED, CONSUMERS], 1),
    **dict.fromkeys([IDLE, OVERDUE, FAILING, LETTERS, READY, MEMORY, DISK, PEERS], 0),
}
STORE_METRICS = dict.fromkeys([WORKERS, IDLE, OVERDUE, FAILING, LETTERS])

# What differs from WELL for the 40 minutes before the rules are asked, and the one alert that fires then.
# A number holds throughout, None is no series, and text is promtool's notation with a value a minute.
STORIES = {
    "all is well": ({}, None),
    "serve is gone": ({STORE: None, BROKER: None, **STORE_METRICS}, "CrossdockServeDown"),
    "the database is away": ({STORE: 0, BROKER: 0, HEALTHY: 0, **STORE_METRICS}, "CrossdockDatabaseAway"),
    "one serve of two has lost the database": ({'crossdock_store_up{instance="b"}': 0}, None),
    "the broker is away": ({BROKER: 0, HEALTHY: 0, WORKERS: 0, CONSUMERS: None}, "CrossdockBrokerAway"),
    "the broker restarts": ({BROKER: "1x38 0 0", HEALTHY: "1x38 0 0"}, None),
    "a stage has no worker": ({WORKERS: 0, HEALTHY: None}, "CrossdockStageWithoutWorker"),
    "a worker is replaced": ({WORKERS: "1x38 0 0", CONSUMERS: "1x38 0 0", STARTED: "1x38 2 2"}, None),
    "one worker is cut off": ({HEALTHY: 0}, "CrossdockWorkerUnhealthy"),
    "a worker keeps dying": ({STARTED: "1x20 2x5 3x5 4x7"}, "CrossdockWorkerRestarting"),
    "another program keeps dying": ({'process_start_time_seconds{job="other"}': "1+1x40"}, None),
    "a scheduled run stands still": ({IDLE: "0+60x40", OVERDUE: "0x15 1x24"}, "CrossdockRunStuck"),
    "a run sits out the longest usual delay": ({IDLE: "0x29 0+60x10"}, None),
    "a schedule starts nothing": ({OVERDUE: 1}, "CrossdockScheduleLate"),
    "a run has failed": ({FAILING: 1}, "CrossdockJobFailing"),
    "the next run went well": ({FAILING: "1x38 0 0"}, None),
    "dead letters are left lying": ({LETTERS: 2}, "CrossdockDeadLetters"),
    "dead letters are new": ({LETTERS: "0x29 2x10"}, None),
    "a queue has no consumer": ({CONSUMERS: 0}, "CrossdockQueueWithoutConsumer"),
    "a retry queue has no consumer": ({CONSUMERS.replace("ingest", "retry.5"): 0}, None),
    "a queue stays long": ({READY: 60}, "CrossdockQueueBacklog"),
    "a long run keeps its window full": ({READY: 12}, None),
    "many runs start at once": ({READY: "0x35 200x4"}, None),
    "nothing scrapes the queues": ({CONSUMERS: None, READY: None}, "CrossdockQueueMetricsMissing"),
    "the broker is out of memory": ({MEMORY: 1}, "RabbitMQMemoryAlarm"),
    "the broker's disk is full": ({DISK: 1}, "RabbitMQDiskAlarm"),
    "a node is gone": ({PEERS: 1}, "RabbitMQNodeUnreachable"),
    "a node restarts": ({PEERS: "0x37 1x2"}, None),
}


def as_test(name, changes, alert):
    values = {
        series: it if isinstance(it, str) else f"{it}x40" for series, it in (WELL | changes).items() if it is not None
    }
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    asked = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "name": name,
        "interval": "1m",
        "input_series": [{"series": series, "values": it} for series, it in values.items()],
        "promql_expr_test": [{"expr": asked, "eval_time": "40m", "exp_samples": firing}],
    }


def test_promtool_accepts_the_configuration_and_its_rules():
    done = run(from_prometheus("promtool"), "check", "config", "--lint-fatal", DEPLOY / "prometheus/prometheus.yml")
    assert f"{len(alerts())} rules found" in done.stdout


def test_each_fault_fires_its_own_alert_and_no_other(tmp_path):
    tests = [as_test(name, *story) for name, story in STORIES.items()]
    file = tmp_path / "stories.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(DEPLOY / "prometheus/alerts.yml")], "tests": tests}))
    run(from_prometheus("promtool"), "test", "rules", file)
    assert {alert for _, alert in STORIES.values() if alert} == {rule["alert"] for rule in alerts()}


@pytest.mark.parametrize("rule", alerts(), ids=lambda rule: rule["alert"])
def test_an_alert_leads_to_a_section_of_the_manual(rule):
    page, section = rule["annotations"]["runbook"].split("#")
    assert section in anchors(page)
    assert rule["annotations"].keys() == {"summary", "description", "runbook"}


def test_the_manual_lists_every_alert():
    listed = re.findall(r"`((?:Crossdock|RabbitMQ)[A-Z]\w+)`", (ROOT / "docs/monitoring.md").read_text())
    assert set(listed) == {rule["alert"] for rule in alerts()}
