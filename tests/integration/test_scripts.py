"""Every psql script gets the same answers through the proxy as from native MERGE."""
import os
from dataclasses import replace
from fnmatch import fnmatch

import pytest

from support import scripts
from support.backends import FORCED_POSTGRES_PLAN, POSTGRES_PLAN, REDSHIFT, WAREHOUSE_PLAN
from support.common import ROOT
from support.scripts import CREATE_CLERK, GENERATED_NAME, REFUSAL, Script
from support.servers import JUDGE_VERSION, bindir

BACKENDS = (*POSTGRES_PLAN, FORCED_POSTGRES_PLAN, WAREHOUSE_PLAN, REDSHIFT)
SCRIPTS = [Script(path) for folder in ("scenarios", "cases")
           for path in sorted((ROOT / "tests" / folder).rglob("*.sql"))]

# Keys are patterns for the backend's name and the script's; values are the reasons.
# A refusal is a 0A000 where native MERGE has another answer. It must change nothing, and the rest
# of the script must still agree.
MUST_REFUSE = {
    ("*redshift", "cases/tool_returning_action"): "warehouses have no RETURNING",
}
MAY_REFUSE = {
    ("14-redshift", "features/*"): "these use what PostgreSQL has and warehouses lack",
}
CANNOT_EXPRESS = {
    ("14-redshift", "features/constraints"): "foreign keys are checked after each of the writes",
    ("14-redshift", "features/statement_trigger_timing"): "AFTER triggers fire after each write",
    ("redshift", "features/*"): "they are about PostgreSQL",
    ("redshift", "cases/foreign_key_cascade"): "foreign keys are not enforced",
    ("redshift", "cases/identity_columns"): "no GENERATED ALWAYS or OVERRIDING",
    ("redshift", "cases/keyless_target_with_json"): "no json or point",
    ("redshift", "cases/many_merges_one_transaction"): "no format()",
    ("redshift", "cases/partial_columns_and_defaults"): "no serial",
    ("redshift", "cases/partitioned_target"): "no partitions",
    ("redshift", "cases/script_comments_and_literals"): "no E'' strings",
    ("redshift", "cases/statement_triggers"): "no triggers",
    ("redshift", "cases/unique_violation_is_atomic"): "no enforced keys or savepoints",
    ("redshift", "cases/untyped_literals_in_actions"): "no enums, uuid, jsonb or arrays",
}

RAISE_REFUSAL = "DO $$ BEGIN RAISE feature_not_supported; END $$;"


def listed(table, backend, script):
    return any(fnmatch(backend.name, backends) and fnmatch(script.name, names)
               for backends, names in table)


PAIRS = [pytest.param(backend, script, id=f"{script.name}-{backend}")
         for script in SCRIPTS for backend in BACKENDS
         if float(backend.version) >= script.min_version
         and not listed(CANNOT_EXPRESS, backend, script)]


@pytest.fixture(scope="session")
def judge_server(servers, shared_server):
    """Without micromamba, the system's server judges the scripts that it can run."""
    may_fall_back = not bindir(JUDGE_VERSION) and os.environ.get("CI") != "true"
    server = servers.shared("system") if may_fall_back else shared_server(JUDGE_VERSION)
    server.sql(CREATE_CLERK)
    return server


@pytest.fixture(scope="session")
def native_answers(judge_server):
    known = {}

    def answers(statements):
        key = tuple(statements)
        if key not in known:
            with judge_server.database() as database:
                known[key] = scripts.run(judge_server.bindir / "psql", database, statements)
        return known[key]
    return answers


def beyond_an_old_judge(answers):
    return any(code in ("ERROR 42601", REFUSAL) or "invalid command" in code
               for answer in answers for code in answer.diagnostics)


def as_postgres_would_put_it(ours, native):
    """Redshift's tag for CREATE TABLE AS has no count, and it folds a quoted name in a header."""
    def plain(answer):
        return sorted("SELECT" if line.startswith("SELECT ") else line.replace("ID|", "id|")
                      for line in answer.lines)
    return replace(ours, lines=native.lines) if plain(ours) == plain(native) else ours


def describe(statement, expected, got):
    return (f"{statement.strip()[:1500]}\n  native: {expected.lines[:30]} {expected.diagnostics}\n"
            f"  proxy:  {got.lines[:30]} {got.diagnostics}\n"
            + (got.text[-600:] if got.diagnostics else ""))


@pytest.mark.parametrize("backend, script", PAIRS)
def test_agrees_with_native(backend, script, open_backend, judge_server, native_answers):
    expected = native_answers(script.statements)
    if judge_server.version != JUDGE_VERSION and beyond_an_old_judge(expected):
        pytest.skip(f"judging this needs PostgreSQL {JUDGE_VERSION}, which needs micromamba")
    database, endpoint = open_backend(backend)
    database.sql(CREATE_CLERK)
    got = scripts.run(judge_server.bindir / "psql", endpoint, script.statements)

    if backend is REDSHIFT:
        got = list(map(as_postgres_would_put_it, got, expected))
    refused = [REFUSAL in ours.diagnostics and ours != native
               for ours, native in zip(got, expected)]
    must_refuse = listed(MUST_REFUSE, backend, script)
    if must_refuse or listed(MAY_REFUSE, backend, script):
        expected = native_answers([RAISE_REFUSAL if is_refused else statement
                                   for statement, is_refused in zip(script.statements, refused)])
    differences = [describe(*row) for row in zip(script.statements, expected, got)
                   if row[1] != row[2]]
    if differences:
        pytest.fail(f"{len(differences)} statements differ:\n\n" + "\n".join(differences), False)
    assert any(refused) or not must_refuse, "nothing was refused"
    assert [answer.text for answer in got if GENERATED_NAME.search(answer.text)] == []
