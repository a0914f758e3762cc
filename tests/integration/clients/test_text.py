"""The proxy reads a client's text as its server does, and errors point into that text."""
import pytest

from support.conversation import assert_same, one_row, upsert
from support.pgwire import SYNC, Client, run

# Each word of the last three has characters whose second byte is a backslash or a letter.
ENCODINGS = {"UTF8": ("utf-8", "é表😀", "ア", "ヂ"), "LATIN1": ("latin-1", "éÿ", "É", "é"),
             "SJIS": ("shift_jis", "ソ能表", "ア", "ヂ"), "BIG5": ("big5", "許功", "乙", "丈"),
             "GBK": ("gbk", "乗", "丄", "乤")}
LOOSE = {"standard_conforming_strings": "off", "escape_string_warning": "off"}
BACKSLASHES = [one_row(1, r"'it\'s; WHEN MATCHED'::text"), one_row(2, r"'a\\'::text"),
               rf"SELECT 'a\'; {upsert()} --'::text"]
PLAIN_BACKSLASH = one_row(4, r"'a\'::text")


def encoded(encoding, turns):
    """A str is sent in a Query, and a tuple of SQL and values in the extended protocol."""
    codec = ENCODINGS[encoding][0]
    return [turn.encode(codec) if isinstance(turn, str)
            else [*run(*(part.encode(codec) for part in turn)), SYNC] for turn in turns]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("strings", [{}, LOOSE], ids=["conforming", "loose"])
def test_strings_and_names(native, route, encoding, strings):
    _, word, a, b = ENCODINGS[encoding]
    named = (f'MERGE INTO {word} AS "{a}" USING s AS {b} ON "{a}".id = {b}.id /* {word}*/ '
             f"WHEN MATCHED THEN UPDATE SET {a} = ${word}$'{word}${word}$ -- {word}\n"
             f"WHEN NOT MATCHED THEN INSERT (id, {b}) VALUES ({b}.id, $1)")
    turns = encoded(encoding, [
        one_row(1, f"'{word}'::text"), (one_row(4, f"E'{word}' || E'{word}\\n'"),),
        f"SELECT E'{word}'::text, '; {upsert()}'::text",
        f"SELECT E'{word}'::text; {one_row(5, 'NULL::text')}",
        f"CREATE TABLE {word} (id int, {a} text, {b} text, \"{word}\" text DEFAULT '{word}')",
        f"INSERT INTO {word} VALUES (2, 'a', 'b', 'kept')", (named, word),
        f"SELECT * FROM {word} ORDER BY 1"])
    settings = {"client_encoding": encoding, **strings}
    expected = native(turns, settings=settings)
    assert not expected.errors
    assert_same(expected, route.transcript(turns, settings))


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1", "SJIS"])
def test_error_positions(native, route, encoding):
    word = ENCODINGS[encoding][1]
    template = (f"/* {word} */ MERGE INTO {{}} AS t USING (SELECT '{word}'::text AS w, {{}} AS id) "
                f"AS s ON t.id = {{}} WHEN MATCHED AND {{}} > 0 THEN UPDATE SET v = '{word}', "
                f"n = {{}} WHEN NOT MATCHED THEN INSERT VALUES (s.id, '{word}', {{}})")
    good = ["t", "1", "s.id", "t.n", "1", "1"]
    wrong = [template.format(*good[:at], fault, *good[at + 1:])
             for fault in ["missing", "1 + * 2"] for at in range(len(good))]
    turns = encoded(encoding, [*wrong, (wrong[4],), f"SELECT '{word}'::text; {wrong[4]}",
                               f"{template.format(*good)}; SELECT '{word}'::text, missing"])
    options = {"settings": {"client_encoding": encoding}, "positions": True}
    expected = native(turns, **options)
    assert sum("P" in error for error in expected.errors) == len(turns)
    assert_same(expected, route.transcript(turns, **options))


@pytest.mark.parametrize("encoding, text", [("UTF8", b"\xff"), ("UTF8", b"\xe8"),
                                            ("SJIS", b"\x95")])
def test_invalid_bytes(native, route, encoding, text):
    sql = one_row(1, "'?'::text").encode().replace(b"?", text)
    turns = [sql, [*run(sql), SYNC], upsert().encode() + b" -- " + text, upsert()]
    settings = {"client_encoding": encoding}
    assert_same(native(turns, settings=settings), route.transcript(turns, settings))


@pytest.mark.parametrize("delivery", ["turns", "at once"])
@pytest.mark.parametrize("turns", [
    ["SET escape_string_warning = off", PLAIN_BACKSLASH, "SET standard_conforming_strings = off",
     *BACKSLASHES, PLAIN_BACKSLASH, "RESET standard_conforming_strings", PLAIN_BACKSLASH],
    ["BEGIN", "SET standard_conforming_strings = off", "ROLLBACK", PLAIN_BACKSLASH],
    encoded("SJIS", [upsert(), "SET client_encoding = SJIS", one_row(1, "E'表'::text")]),
], ids=["strings", "rolled back", "encoding"])
def test_setting_changes_midway(native, route, turns, delivery):
    assert_same(native(turns), route.transcript(turns, delivery=delivery))


def test_a_string_is_read_by_the_rules_that_it_arrived_under(native, route, plan):
    """The warehouse plan sends it in parts, so there it is refused rather than misread."""
    turns = [f"SET standard_conforming_strings = off; {PLAIN_BACKSLASH}"]
    proxied = route.transcript(turns)
    if plan == "postgres":
        assert_same(native(turns), proxied)
    else:
        assert [error["C"] for error in proxied.errors] == ["0A000"]


@pytest.mark.parametrize("version", ["9.5", "14"])
def test_hibernate_labels_without_as(route):
    """Before 14, a label that is a keyword needs AS."""
    labels = ["name", "value", "version", "type", "text", "key", "comment", "position"]
    route.admin.sql(f"CREATE TABLE entity (id int, {', '.join(f'{c} text' for c in labels)})")
    casts = ", ".join(f"cast(${n} as varchar(255)) {c}" for n, c in enumerate(labels, 3))
    sql = (f"merge into entity as t using (select cast($1 as integer) id, {casts}) as s "
           f"on (t.id=s.id) when not matched then insert (id, {', '.join(labels)}) "
           f"values (s.id, {', '.join(f's.{c}' for c in labels)}) when matched and t.version=$2 "
           f"then update set {', '.join(f'{c}=s.{c}' for c in labels)}")
    with Client(route) as client:
        for expected, value, tag in [("", "a", "MERGE 1"), ("a", "b", "MERGE 1"),
                                     ("a", "stale", "MERGE 0")]:
            client.send(*run(sql, 1, expected, *[value] * len(labels)), SYNC)
            assert client.result().tags == [tag]
        assert client.sql("TABLE entity").rows == [("1", *["b"] * len(labels))]
