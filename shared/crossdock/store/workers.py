"""Which workers are alive: each names its connections, and the server lists them."""

import os
import socket
from dataclasses import dataclass

from crossdock.stages import STAGES, Stage
from crossdock.store.database import Db


@dataclass(frozen=True)
class Worker:
    stage: str
    pid: int
    host: str


def connection_name(stage: Stage) -> str:
    return f"crossdock {stage} {os.getpid()} {socket.gethostname()}"


async def connected(db: Db) -> list[Worker]:
    rows = await db.fetch(
        """select distinct regexp_match(application_name, $1) from pg_stat_activity
           where datname = current_database() and application_name ~ $1""",
        rf"^crossdock ({'|'.join(STAGES)}) (\d+) (.*)$",
    )
    found = [Worker(stage, int(pid), host) for ((stage, pid, host),) in rows]
    return [worker for stage in STAGES for worker in found if worker.stage == stage]
