"""Another connection makes the proxy's facts wrong. However the next MERGE is sent, outside a
transaction block the replies are those of PostgreSQL 18."""
import pytest

from conversations import OTHER_WRITE, TO_VIEW
from support.conversation import Transcript, assert_same
from support.pgwire import (FLUSH, SYNC, Client, ServerError, bind, describe_portal,
                            describe_statement, execute, parse, query, run)
from support.servers import JUDGE_VERSION


def merge(key, comment=""):
    return (f"MERGE INTO t USING (SELECT id + {key} AS id, v FROM s) AS s ON t.id = s.id {comment}"
            "WHEN MATCHED AND s.v = '' THEN DELETE WHEN MATCHED THEN UPDATE SET v = t.v || s.v "
            "WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v)")


PLAIN, OTHER, PUT = merge(0), merge(1), merge("$1::int")
LONG = merge(0, f"/* {'x' * 300_000} */")
DRAW = "SELECT nextval('draws')"


def put(key):
    return [bind(key, statement="m"), execute()]


CHANGES = {
    "view": TO_VIEW,
    "rule": "CREATE RULE r AS ON DELETE TO t DO ALSO NOTIFY changed",
    "children": "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (3, 'three')",
    "columns": "ALTER TABLE t RENAME id TO k; ALTER TABLE t RENAME n TO id; UPDATE t SET id = k",
    "dropped": "ALTER TABLE t RENAME TO gone",
}
# The connection has these, and has run each.
WARM_UP = ["CREATE SEQUENCE draws", "BEGIN", [parse(PUT, "m"), *put(0), SYNC],
           f"PREPARE p AS {PUT}", "EXECUTE p(0)", PLAIN, [*run(PUT, 0), SYNC], "ROLLBACK", PLAIN,
           [*put(0), SYNC], "EXECUTE p(0)"]
WAYS = {
    "simple": [PLAIN],
    "unnamed": [[*run(PUT, 1), SYNC]],
    "prepared": [[*put(1), SYNC]],
    "named in the batch": [[parse(PUT, "n"), describe_statement("n"), bind(1, statement="n"),
                            execute(), SYNC]],
    "Flush after each": [[parse(PUT), describe_statement(), FLUSH, bind(1), describe_portal(),
                          FLUSH, execute(), FLUSH, SYNC]],
    "EXECUTE": ["EXECUTE p(1)"],
    "EXECUTE, again and again": ["EXECUTE p(1)"] * 3 + ["DEALLOCATE p"],
    "EXECUTE of a parsed MERGE": ["EXECUTE m(1)"],
    "EXECUTE through Parse": [[*run("EXECUTE p(1)"), SYNC]],
    "Bind of a PREPAREd MERGE": [[bind(1, statement="p"), execute(), SYNC]],
    "long": [LONG],
    "long, extended": [[*run(LONG), SYNC]],
    "batch": [[*put(1), *put(2), *run(DRAW), *put(3), SYNC]],
    "batch behind other SQL": [[*run(DRAW), *put(1), *run(PUT, 2), SYNC]],
    "batch behind a Parse": [[parse(DRAW), *put(1), bind(), execute(), SYNC]],
    "a Sync each": [[*put(1), SYNC, *put(2), SYNC, *put(1), SYNC, SYNC]],
    "a Sync each, unnamed": [[*run(PUT, 1), SYNC, *run(PUT, 2), SYNC]],
    "other SQL follows": [[*put(1), SYNC, *run("DELETE FROM s"), SYNC, *put(2), SYNC]],
    "other SQL precedes": [[query(DRAW), *put(1), SYNC]],
    "Queries back to back": [[query(sql) for sql in [PLAIN, PLAIN, OTHER, "DELETE FROM s"]]],
    "string": [f"{PLAIN}; {DRAW}; {OTHER}"],
    "string behind other SQL": [f"{DRAW}; {PLAIN}"],
    "string behind SET": [f"SET work_mem = 777; {PLAIN}"],
    "behind a block": [[query("BEGIN"), query(OTHER_WRITE), query("COMMIT"), query(PLAIN)]],
    "behind a block in the batch": [[*run("BEGIN"), *run("COMMIT"), *put(1), SYNC]],
}


def transcript(route, change, turns):
    with Client(route) as client:
        for turn in WARM_UP:
            client.send(*([query(turn)] if isinstance(turn, str) else turn))
            client.result()
        route.admin.sql(change)
        return Transcript(client, [*turns, DRAW])


@pytest.mark.parametrize("way", WAYS)
def test_the_client_never_hears_of_it(routes, way):
    for name, change in CHANGES.items():
        # Where it is left out, the native error answers another message of the same batch.
        if way == "EXECUTE through Parse" and name in ("rule", "dropped"):
            continue
        expected = transcript(routes(JUDGE_VERSION, None), change, WAYS[way])
        for plan in ["postgres"] + ["warehouse"] * (name != "rule"):
            assert_same(expected, transcript(routes("14", plan), change, WAYS[way]))


@pytest.mark.parametrize("way", [
    "simple", "unnamed", "prepared", "EXECUTE", "EXECUTE through Parse",
    "EXECUTE of a parsed MERGE", "Bind of a PREPAREd MERGE"])
def test_in_a_block_it_fails_at_most_once(route, way):
    turns = ["BEGIN", *WAYS[way], "ROLLBACK", "BEGIN", *WAYS[way]]
    errors = transcript(route, TO_VIEW, turns).errors
    assert len(errors) <= 1, errors


def test_a_merge_that_was_passed_on_is_tried_again(routes, start_proxy):
    """PostgreSQL 16 has MERGE, but not into a view."""
    direct = routes("16", None)
    with Client(start_proxy(direct.database)) as client:
        client.sql(PLAIN)
        direct.admin.sql(TO_VIEW)
        assert client.sql(PLAIN).tags == ["MERGE 2"]


def test_second_merge_of_a_string(route):
    """The first has checked only the facts of its own target."""
    route.admin.sql("CREATE TABLE u (LIKE t)")
    first = PLAIN.replace("INTO t", "INTO u AS t")
    with Client(route) as client:
        client.sql(first)
        client.sql(PLAIN)
        route.admin.sql(TO_VIEW)
        assert client.sql(f"{first}; {PLAIN}").tags == ["MERGE 2"] * 2


def test_set_config_earlier_in_the_transaction(route):
    route.admin.sql("CREATE SCHEMA other; CREATE VIEW other.t AS TABLE t")
    switch = "SELECT set_config('search_path', 'other, public', true)"
    with Client(route) as client:
        for messages in [query(f"{PLAIN}; {switch}; {PLAIN}")], [
                *run(PLAIN), *run(switch), *run(PLAIN), SYNC]:
            client.send(*messages)
            assert client.result().tags == ["MERGE 2", "SELECT 1", "MERGE 2"]


@pytest.mark.parametrize("turns", [["BEGIN", "{switch}", "{merge}"], ["BEGIN; {switch}; {merge}"]])
def test_set_config_in_a_block(route, turns):
    route.admin.sql("CREATE SCHEMA other; CREATE VIEW other.t AS TABLE t")
    switch = "SELECT set_config('search_path', 'other, public', true)"
    with Client(route) as client:
        for _ in range(2):
            assert client.sql(PLAIN).tags == ["MERGE 2"]
            tags = [client.sql(turn.format(switch=switch, merge=PLAIN)).tags for turn in turns]
            assert tags[-1][-1] == "MERGE 2"
            client.sql("COMMIT")


def test_a_merge_that_has_begun_to_run_is_not_tried_again(route):
    route.admin.sql("CREATE SEQUENCE draws; CREATE FUNCTION fails() RETURNS int LANGUAGE plpgsql "
                    "AS $$ BEGIN PERFORM nextval('draws'); PERFORM FROM missing; END $$")
    with Client(route) as client:
        with pytest.raises(ServerError, match="^42P01"):
            client.sql(merge("fails()"))
        assert client.value(DRAW) == "2"


@pytest.mark.parametrize("source", ["VALUES (1)", "VALUES (1), (2), (3)"])
@pytest.mark.parametrize("clauses", [
    "WHEN MATCHED THEN DELETE", "WHEN MATCHED THEN DELETE RETURNING t.k",
    "WHEN MATCHED THEN UPDATE SET k = s.k", "WHEN NOT MATCHED THEN INSERT VALUES (s.k)",
    "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k)"])
def test_a_new_trigger_does_not_fire_in_the_try_that_fails(database, proxy, source, clauses):
    sql = f"MERGE INTO t USING ({source}) s (k) ON t.k = s.k {clauses}"
    fill = "TRUNCATE t; INSERT INTO t VALUES (1), (2)"
    database.sql(f"CREATE SEQUENCE draws; CREATE TABLE t (k int); {fill}")
    with proxy.connect() as client:
        client.execute(sql)
        database.sql(f"""{fill}; CREATE FUNCTION draw() RETURNS trigger LANGUAGE plpgsql AS
            $$BEGIN PERFORM nextval('draws'); RETURN COALESCE(NEW, OLD); END$$;
            CREATE TRIGGER draw BEFORE INSERT OR UPDATE OR DELETE ON t
            FOR EACH ROW EXECUTE PROCEDURE draw()""")
        count = client.execute(sql).rowcount
    assert database.sql(DRAW) == [(count + 1,)]
