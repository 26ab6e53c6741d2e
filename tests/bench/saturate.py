"""How much of what `maxConcurrent` allows a slow API gets. Exits with 1 if that is too little."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from slow_target import LATENCY
from workload import MAPPING, TABLE

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.deployment import Deployment
from support.servers import private_servers
from support.systems import Erp, tally

AT_ONCE = 16
POSSIBLE = AT_ONCE / LATENCY
LEAST_SHARE = 0.85


@contextmanager
def slow_target():
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("slow_target.py")], stdout=subprocess.PIPE
    ) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def turn(deployment, erp, url, rows):
    """Requests a second, over the whole of `crossdock run`."""
    target = {"connector": "rest", "baseUrl": url, "maxConcurrent": AT_ONCE}
    job = deployment.job(erp.profile, target, MAPPING | {"execution": {"create": "POST /products"}})
    began = time.perf_counter()
    run = deployment.run(job)
    seconds = time.perf_counter() - began
    with build_opener(ProxyHandler({})).open(f"{url}/stats") as reply:
        stats = json.load(reply)
    assert tally(run) == {"read": rows, "created": rows}
    assert (stats["answered"], stats["busiest"]) == (rows, AT_ONCE), stats
    print(f"{rows / seconds:.0f} requests/s over the run, {rows / stats['seconds']:.0f} at the target", flush=True)
    return rows / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="crossdock-bench-") as scratch,
        private_servers(Path(scratch) / "servers") as servers,
        Deployment(servers.fresh(), Path(scratch)) as deployment,
        slow_target() as url,
    ):
        erp = Erp(servers.new_database())
        erp.execute(TABLE.format(rows=options.rows))
        deployment.start_all()
        rate = statistics.median(turn(deployment, erp, url, options.rows) for _ in range(options.rounds))
    print(
        f"\n{options.rows:,} creates at a {LATENCY * 1000:.0f} ms target, {AT_ONCE} at once, median of {options.rounds}"
    )
    print(f"{rate:.0f} requests/s, {rate / POSSIBLE:.0%} of the possible {POSSIBLE:.0f}")
    if rate < LEAST_SHARE * POSSIBLE:
        sys.exit(f"The target must get at least {LEAST_SHARE:.0%}.")


if __name__ == "__main__":
    main()
