"""Ten times the rows."""

from bench.measures.files import first_run
from bench.measures.latency import CHANGED, TRIES_PER_ROUND, change_one
from bench.outputs import check_csv
from bench.report import against, memory, rate, share, times
from bench.rig import alter, check_counts
from bench.triggers import triggering


def large(rig):
    """The usual table's rounds come first. The large one has a single round with its index, and a single one without.

    The second has a new store and new workers. Between them, a run that finds nothing in the large table takes turns
    with one changed record of the usual table. Both are timed from trigger to reply, since the first has no file.
    """
    rows = 10 * rig.rows
    usual, erp = rig.source(rig.rows), rig.source(rows)
    with rig.crossdock() as crossdock:
        for _ in range(rig.rounds):
            usual_job, folder = first_run(rig, crossdock, "large: the usual size", usual, rig.rows)
        job, _ = first_run(rig, crossdock, "large: with an index", erp, rows)
        yield from figures(rig, crossdock, rows, "with an index")
        with triggering(crossdock.deployment.servers.amqp_url) as trigger:
            for _ in range(TRIES_PER_ROUND * rig.rounds):
                triggered(crossdock, trigger, "large: nothing to find", job)
                change_one(usual)
                triggered(crossdock, trigger, "large: one record of the usual size", usual_job, updated=1)
                check_csv(usual, folder.glob("*.csv"), CHANGED)
    nothing, one = rig.meter.median("large: nothing to find"), rig.meter.median("large: one record of the usual size")
    measure = f"A run that finds nothing in {rows:,} indexed rows, against one changed record, both to the reply"
    yield times(measure, one / nothing, against(nothing, one), must=1)
    alter(erp, "drop index products_updated_at_idx")
    with rig.crossdock() as crossdock:
        first_run(rig, crossdock, "large: without an index", erp, rows)
        yield from figures(rig, crossdock, rows, "without an index")


def triggered(crossdock, trigger, name, job, **expected):
    with crossdock.turn(name):
        run = trigger(job)
    assert run["status"] == "success", run
    check_counts(run, **expected)


def figures(rig, crossdock, rows, case):
    usual, seconds = rig.meter.median("large: the usual size"), rig.meter.median(f"large: {case}")
    measure = f"{rows:,} rows {case} on the cursor (one round), against the rate of {rig.rows:,}"
    detail = f"{rate(rows, seconds)} against {rate(rig.rows, usual)}"
    yield share(measure, (rows / seconds) / (rig.rows / usual), detail, must=0.8, aim=1)
    yield memory(f"at {rows:,} rows {case}", crossdock.peaks())
