import pytest

from standins.sapb1 import SapB1


@pytest.fixture
def sap():
    with SapB1() as server:
        yield server
