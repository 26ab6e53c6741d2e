"""Races Crossdock against dlt, turn about, on private servers. Exits with 1 if Crossdock misses a target."""

import argparse
import csv
import hashlib
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import psutil
from workload import MAPPING, TABLE

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.deployment import Deployment
from support.servers import private_servers
from support.systems import Erp, tally

MOST_MIB = 150
DLT_SETTINGS = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "RUNTIME__LOG_LEVEL": "ERROR",
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
}
READERS = {
    **dict.fromkeys(MAPPING["transformation"]["fields"], str),
    **dict.fromkeys(("price", "cost"), lambda text: Decimal(text).normalize()),
    "active": str.lower,
    "updated_at": lambda text: datetime.fromisoformat(text).timestamp(),
}


def contents(files):
    """The number of rows, and a digest of their values that depends on neither order nor spelling."""
    count = total = 0
    for path in files:
        with path.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                values = repr([read(row[name]) for name, read in READERS.items()])
                count, total = count + 1, total + int.from_bytes(hashlib.sha256(values.encode()).digest())
    return count, total


def crossdock_turn(deployment, erp, folder, rows):
    """Timed around `crossdock run`, after its imports, on running workers."""
    job = deployment.job(erp.profile, {"connector": "flatfile", "outputDirectory": str(folder)}, MAPPING)
    began = time.perf_counter()
    run = deployment.run(job)
    seconds = time.perf_counter() - began
    assert tally(run) == {"read": rows, "created": rows}
    return seconds, contents(folder.glob("*.csv"))


def dlt_turn(python, erp, folder):
    """Timed inside its process, after its imports."""
    url = erp.url.replace("postgresql://", "postgresql+psycopg2://")
    words = [python, Path(__file__).with_name("dlt_peer.py"), url, folder / "out", folder / "state"]
    environment = os.environ | DLT_SETTINGS | {"DLT_DATA_DIR": str(folder / "data")}
    seconds = float(subprocess.run(words, env=environment, check=True, stdout=subprocess.PIPE).stdout)
    return seconds, contents((folder / "out").glob("*/products/*.csv"))


def peak_mib(pid):
    """Linux keeps the high-water mark. Elsewhere this is the present size."""
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return psutil.Process(pid).memory_info().rss / 2**20
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024


def race(python, rows, rounds, scratch):
    times = {"Crossdock": [], "dlt": []}
    with (
        private_servers(scratch / "servers") as servers,
        Deployment(servers.fresh(), scratch, forks=False) as deployment,
    ):
        erp, workers = Erp(servers.new_database()), deployment.start_all()
        erp.execute(TABLE.format(rows=rows))
        for number in range(1, rounds + 1):
            ours, our_rows = crossdock_turn(deployment, erp, Path(tempfile.mkdtemp(dir=scratch)), rows)
            theirs, their_rows = dlt_turn(python, erp, Path(tempfile.mkdtemp(dir=scratch)))
            assert our_rows == their_rows, "the two outputs differ"
            assert our_rows[0] == rows
            print(f"round {number}: Crossdock {ours:.2f} s, dlt {theirs:.2f} s, with the same values", flush=True)
            times["Crossdock"].append(ours)
            times["dlt"].append(theirs)
        memory = {stage: peak_mib(worker.popen.pid) for stage, worker in workers.items()}
    return {name: statistics.median(each) for name, each in times.items()}, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has dlt")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="crossdock-bench-") as scratch:
        medians, memory = race(options.peers, options.rows, options.rounds, Path(scratch))
    print(f"\n{options.rows:,} rows, medians of {options.rounds}")
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}")
    for name, seconds in medians.items():
        print(f"{name:10} {seconds:6.2f} s {options.rows / seconds:9,.0f} rows/s {medians['dlt'] / seconds:5.2f} x dlt")
    print("peak memory: " + ", ".join(f"{stage} {mib:.0f} MiB" for stage, mib in memory.items()))
    if medians["Crossdock"] > medians["dlt"] or max(memory.values()) > MOST_MIB:
        sys.exit(f"Crossdock must be at least as fast as dlt, with no worker above {MOST_MIB} MiB.")


if __name__ == "__main__":
    main()
