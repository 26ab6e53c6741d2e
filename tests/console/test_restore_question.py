"""The job's page asks what `crossdock restore accept` answers."""

from support.configuring import text_at
from support.console import Console
from support.systems import Database, goods, tally


def test_a_job_that_a_restore_has_stopped_says_so_and_goes_on_once_an_admin_accepts(own, erp, drop):
    erp.stock(2)
    own.start_all()
    job, other = (own.job(erp.profile, drop, mapping) for mapping in (goods(), goods()))
    with Console(own) as console:
        admin, operator = console.user("admin"), console.user("operator")

        def standing(user, name=job):
            return text_at(user.get(f"/jobs/{name}"), "standing")

        assert "has been restored" not in standing(admin)
        Database(own.servers.database_url).execute("update crossdock.store_identity set place = 'another server'")
        assert "restore accept" in own.run(job, status=1)["error"]

        assert "until an admin accepts the restore" in standing(operator)
        assert ["Accept the restore" in standing(user) for user in (operator, admin)] == [False, True]
        assert operator.submit(f"/jobs/{job}/restore/accept").status_code == 403
        assert "Accepted the restore" in admin.submit(f"/jobs/{job}/restore/accept").text
        assert ["Accept the restore" in standing(admin, name) for name in (job, other)] == [False, True]
    assert tally(own.run(job)) == {"read": 2, "created": 2}
