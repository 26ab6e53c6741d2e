import pytest

from crossdock.stages import STAGES
from support.capped import CAPPED
from support.deployment import Deployment
from support.systems import goods


@pytest.fixture(scope="session")
def capped_workers(servers, tmp_path_factory):
    with Deployment(servers.fresh(), tmp_path_factory.mktemp("capped")) as deployment:
        deployment.start(*STAGES, command=CAPPED)
        yield deployment


@pytest.fixture
def capped(capped_workers):
    """Workers under a cap, which must all outlive the test."""
    yield capped_workers
    assert [worker.stage for worker in capped_workers.workers if worker.popen.poll() is not None] == []


@pytest.fixture
def sync(capped, drop):
    """Runs a job from a source to the test's folder, with no retries."""

    def run(source, mapping, target=drop):
        return capped.run(capped.job(source, target, mapping, retry={"max": 0}), status=None)

    return run


@pytest.fixture
def sync_file(sync, tmp_path):
    def run(name, content):
        (inbox := tmp_path / "in").mkdir()
        (inbox / name).write_bytes(content.encode() if isinstance(content, str) else content)
        outcome = sync(
            {"connector": "flatfile", "inputDirectory": str(inbox)}, goods(table=None, cursor=None, files="*")
        )
        (inbox / name).unlink()
        return outcome

    return run
