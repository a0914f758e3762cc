"""The SQL of each shape is what tests/golden holds, so a change to a plan is a diff to review."""
import difflib
import os
import re
import shutil

import pytest

from support import append_only
from support.backends import GREENPLUM, POSTGRES_PLAN, REDSHIFT
from support.common import ROOT
from support.proxy import run_mergeproxy
from support.servers import bindir

GOLDEN = ROOT / "tests/golden"
FOLDERS = {POSTGRES_PLAN[0]: "postgres-9.5", POSTGRES_PLAN[1]: "postgres-14",
           REDSHIFT: "redshift", GREENPLUM: "greenplum-6"}
TABLES, *SHAPES = (GOLDEN / "shapes.sql").read_text().split("\n-- shape: ")


def shapes_for(backend):
    """Yields the name and the MERGE of each. A name may be followed by `on` and some backends."""
    for shape in SHAPES:
        heading, merge = shape.split("\n", 1)
        name, _, only = heading.partition(" on ")
        if not only or backend.name in only.split(", "):
            yield name, merge


def printed(endpoint, merge):
    """The MERGE in a comment, then its SQL or its refusal."""
    done = run_mergeproxy("rewrite", "--backend", endpoint.conninfo(), input=merge)
    assert done.returncode == 0 or "0A000" in done.stderr, done.stderr
    heading = re.sub(r"(?m)^(?=.)", "-- ", f"{merge}\n{done.stderr}")
    return heading + done.stdout.partition("\n-- The proxy also sends")[0]


def without_oids(sql, database):
    """They differ from run to run."""
    names = dict(database.sql("""SELECT oid::text, relname FROM pg_class WHERE oid >= 16384
                                 UNION SELECT oid::text, nspname FROM pg_namespace"""))
    return re.sub(r"\b\d{5,}\b", lambda n: f"<oid of {names[n[0]]}>" if n[0] in names else n[0],
                  sql)


@pytest.mark.parametrize("backend", FOLDERS, ids=str)
def test_the_sql_is_as_recorded(backend, new_database, cleanup):
    database = new_database(backend.version)
    if not bindir(backend.version):
        pytest.skip(f"this is the SQL for PostgreSQL {backend.version}, which needs micromamba")
    endpoint = cleanup.enter_context(backend.front(database)) if backend.front else database
    endpoint.sql(TABLES)
    append_only.set_up(endpoint, "versioned", "--key", "k", "--like", "t")
    now = {f"{name}.sql": without_oids(printed(endpoint, merge), database)
           for name, merge in shapes_for(backend)}

    folder = GOLDEN / FOLDERS[backend]
    if os.environ.get("TEST_WRITE_GOLDEN"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name, sql in now.items():
            (folder / name).write_text(sql)
    recorded = {path.name: path.read_text() for path in folder.iterdir()}
    changes = [line for name in sorted({*recorded, *now}) for line in difflib.unified_diff(
        recorded.get(name, "").splitlines(True), now.get(name, "").splitlines(True), name, "now")]
    if changes:
        pytest.fail("".join(changes) + "\nIf this is meant, run `make golden`.", pytrace=False)
