"""The scenarios on misleading replies and on ids that are given out again, and that they notice a fault."""

import pytest

from connectors.faulty import Shelf
from connectors.systems import Api, Table
from connectors.test_misleading_replies import misled
from crossdock.conformance import IdentityScenarios, WriteReplyScenarios


class TestSql(IdentityScenarios):
    @pytest.fixture
    def system(self, db, closed_port):
        return Table(db, closed_port)


class TestRest(IdentityScenarios, WriteReplyScenarios):
    @pytest.fixture
    def system(self, api, closed_port):
        return misled(Api, api, closed_port)


def test_a_connector_that_updates_by_id_alone_fails_its_scenario():
    with pytest.raises(AssertionError, match="known_as"):
        IdentityScenarios().test_an_update_leaves_alone_a_stranger_that_has_its_id(Shelf())
