"""The HTTP target. It creates whatever it is asked to, however often, and keeps a journal of what it has done."""

import itertools
import threading
import time
from collections import defaultdict

from chaos.jobs import APIS, TIMEOUT
from support.scripted import Answer, Scripted

LATENCY = 0.03


class Portal(Scripted):
    def __init__(self):
        super().__init__()
        self.journal = []
        self._numbers, self._lock = itertools.count(1), threading.Lock()
        self._by_sku, self._by_idempotency_key, self._mishaps = defaultdict(list), {}, {}

    def expect(self, mishap):
        """Has it befall the next create and the next update of each job. The list that it gives grows as it does."""
        met = []
        self._mishaps.update({(job, method): (mishap, met) for job in APIS for method in ("POST", "PUT")})
        return met

    def calm_down(self):
        self._mishaps.clear()

    def take(self, call):
        time.sleep(LATENCY)
        if not (due := self._mishaps.pop((call.path.split("/")[1], call.method), None)):
            return self._carry_out(call)
        mishap, met = due
        met.append(call.method)
        return mishap(self, call)

    def answer_late(self, call):
        answer = self._carry_out(call)
        time.sleep(TIMEOUT * 1.2)
        return answer

    def act_late(self, call):
        time.sleep(TIMEOUT * 1.2)
        return self._carry_out(call)

    def hang_up(self, call):
        self._carry_out(call)

    def answer_504(self, call):
        self._carry_out(call)
        return Answer(504, {"message": "the gateway gave up"})

    def throttle(self, _):
        return Answer(429, {"message": "slow down"}, {"Retry-After": "0.7"})

    def _carry_out(self, call):
        with self._lock:
            # Crossdock waits one more time-out for a request that got no answer, and promises nothing after that.
            if time.monotonic() - call.time > TIMEOUT * 1.8:
                return None
            if call.method == "GET":
                return Answer(200, [{"id": id} for id in self._by_sku["find", call.query["sku"]]])
            if call.json["title"].startswith("refused"):
                return Answer(422, {"message": "this title is refused"})
            if call.method == "PUT":
                return self._note("update", int(call.path.rpartition("/")[2]), call.json)
            return self._create(call)

    def _create(self, call):
        key = call.headers["Idempotency-Key"]
        if call.path == "/idempotent" and key in self._by_idempotency_key:
            return self._by_idempotency_key[key]
        self._by_sku[call.json["job"], call.json["sku"]].append(id := next(self._numbers))
        self._by_idempotency_key[key] = self._note("create", id, call.json)
        return self._by_idempotency_key[key]

    def _note(self, action, id, record):
        self.journal.append([record["job"], action, id, record["sku"], record["title"], str(record["price"])])
        return Answer(200, {"id": id})
