"""Runs the crossdock command with safeguards taken out, to show that the checker notices."""

import math
import sys
from dataclasses import replace

from crossdock.runs.deciding import Policy
from crossdock.runs.watch import Watch
from crossdock_services.cli.main import main


def doubts():
    """A create that got no answer is simply sent again, which doubles records."""
    return Policy, "given", lambda policy, sink: replace(policy, resends_doubts=True)


def versions():
    """Whatever arrives counts as the newest, which leaves stale records."""
    decide = Policy.decide
    return Policy, "decide", lambda policy, entry, version, payload_hash: decide(policy, entry, math.inf, payload_hash)


def lookback():
    """A read starts at the cursor, which loses the rows that were committed late."""
    return Watch, "_looking_back_from", lambda watch: watch._value


SAFEGUARDS = {each.__name__: each for each in (doubts, versions, lookback)}

if __name__ == "__main__":
    for safeguard in sys.argv[1].split(","):
        owner, name, stand_in = SAFEGUARDS[safeguard]()
        assert hasattr(owner, name), f"{owner.__name__}.{name} is gone"
        setattr(owner, name, stand_in)
    main(sys.argv[2:])
