"""Three short scenes, each of which does harm for certain once its safeguard is out."""

import pytest

from chaos.checker import check
from chaos.portal import Portal
from chaos.rig import rigged
from chaos.unguarded import SAFEGUARDS
from crossdock.stages import STAGES
from support.systems import eventually


def an_old_page_is_overtaken(rig):
    rig.start("ingest")
    rig.erp.execute("insert into goods_csv (id, name, price) values (1, 'Old', 1.25)")
    rig.begin("run", "csv")
    eventually(lambda: rig.cd.amqp.take("crossdock.normalize"))
    rig.erp.execute("update goods_csv set name = 'New'")
    rig.begin("run", "csv", "--key", "1")
    rig.start("normalize", "transform", "execute")
    eventually(lambda: any("New" in path.read_text() for path in rig.files.glob("csv/*")))
    rig.start("finalize")  # Its sweep sends the old page again.


def the_answer_to_a_create_is_lost(rig):
    rig.erp.execute("insert into goods_blind (id, name, price) values (1, 'Once', 1.25)")
    rig.portal.expect(Portal.hang_up)
    rig.cd.run("blind", status=None)


def a_row_is_committed_late(rig):
    rig.erp.execute("insert into goods_xml (id, name, price) values (1, 'Prompt', 1.25)")
    rig.cd.run("xml")
    rig.erp.execute("""
        insert into goods_xml (id, name, price) values (2, 'Late', 2.25);
        set local session_replication_role = replica;
        update goods_xml set changed = (select changed - interval '1 s' from goods_xml where id = 1) where id = 2""")
    rig.cd.run("xml")


@pytest.mark.long
def test_the_checker_finds_the_harm_that_each_missing_safeguard_does(servers, tmp_path):
    with rigged(servers, tmp_path, without=SAFEGUARDS, scale=dict.fromkeys(STAGES, 1)) as rig:
        an_old_page_is_overtaken(rig)
        the_answer_to_a_create_is_lost(rig)
        a_row_is_committed_late(rig)
        assert rig.comes_to_rest()
        rig.write_evidence()
    findings, _ = check(tmp_path)
    found = {(each.kind, each.text.partition(":")[0]) for each in findings}
    assert found == {("stale", "csv 1"), ("doubled", "blind 1"), ("lost", "xml 2")}
