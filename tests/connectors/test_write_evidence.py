"""The scenarios on misleading replies and on ids that are given out again."""

import pytest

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
