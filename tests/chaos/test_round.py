from random import Random

import pytest

from chaos.hosts import own_hosts
from chaos.storm import WEIGHTS, plan, play


@pytest.mark.timeout(600)
def test_nothing_is_lost_doubled_or_stale_after_every_kind_of_fault(tmp_path):
    with own_hosts(tmp_path / "servers") as hosts:
        outcome = play(hosts, tmp_path / "round", seed=1, records=5000, kinds=plan(len(WEIGHTS), Random(1)))
    assert outcome.findings == []
    assert set(outcome.faults) == set(WEIGHTS)
    assert outcome.figures["records"] >= 5000
    assert outcome.figures["on open records"] > len(WEIGHTS) / 2
