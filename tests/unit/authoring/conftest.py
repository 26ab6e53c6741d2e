import pytest

from unit.authoring.desk import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
