"""Redshift's own drivers: longer RowDescriptions, no compression, and a count they can read."""
import pytest

from support.pgwire import Client

TABLES = """CREATE TABLE t (k int, v int); CREATE TABLE s (k int, n int);
            INSERT INTO t VALUES (1, 0); INSERT INTO s VALUES (1, 5), (2, 6)"""
# The bare name makes the proxy describe the source, and so read a RowDescription of its own.
MERGE = ("MERGE INTO t USING (SELECT * FROM s) x ON t.k = x.k WHEN MATCHED THEN UPDATE SET v = n "
         "WHEN NOT MATCHED THEN INSERT VALUES (x.k, n)")


def test_every_protocol_version_gets_one_tag_and_whole_descriptions(standin, standin_proxy):
    standin.sql(TABLES)
    for version in range(4):
        settings = {"client_protocol_version": version, "_pq_.compression": "lz4:1"}
        with Client(standin_proxy, **settings) as client:
            assert client.parameters["server_protocol_version"] == str(version)
            for extended in (False, True):
                assert client.sql(MERGE, extended) == ([], ["UPDATE 2"])
            assert not {"T", "D"} & {message.kind for message in client.received}
            assert client.sql("SELECT v FROM t ORDER BY k").rows == [("5",), ("6",)]
            (description,) = [message for message in client.received if message.kind == "T"]
            assert (b"public\0t\0v\0" in description.body) == (version > 0)
    assert not standin.compression_asked


@pytest.mark.parametrize("setting, to_aws, to_others", [
    ("auto", "UPDATE 2", "MERGE 2"), ("merge", "MERGE 2", "MERGE 2"),
    ("update", "UPDATE 2", "UPDATE 2")])
@pytest.mark.parametrize("product", ["redshift-merge"])
def test_the_tag_follows_the_driver(standin, start_proxy, setting, to_aws, to_others):
    standin.sql(TABLES)
    proxy = start_proxy(standin, "--command-tag", setting)
    native, rewritten = MERGE, MERGE + " WHEN NOT MATCHED BY SOURCE THEN DELETE"
    for settings, tag in (({"driver_version": "Redshift ODBC"}, to_aws), ({}, to_others)):
        with Client(proxy, **settings) as client:
            for extended in (False, True):
                assert client.sql(rewritten, extended).tags == [tag]
                assert client.sql(native.replace(" n", " x.n"), extended).tags == [tag]
    assert any(sql.startswith("MERGE") for sql in standin.executed)
