"""SQL Server cannot run here, so its live suite is pointed at MySQL."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.long
def test_the_live_suite_for_sql_server_passes_and_leaves_only_the_users_tables(mysql):
    mysql.execute("create table goods (id int)")
    others = {name: value for name, value in os.environ.items() if not name.startswith("LIVE_")}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--live", "tests/live/test_mssql.py"]
    done = subprocess.run(command, cwd=ROOT, env=others | {"LIVE_MSSQL_URL": mysql.url}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert mysql.rows("show tables") == [("goods",)]
