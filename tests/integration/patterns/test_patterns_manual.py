"""The examples of docs/patterns.md give the output that it shows."""
import re
import shlex

import pytest

from support.append_only import succeeds
from support.backends import POSTGRES_PLAN, REDSHIFT, WAREHOUSE_PLAN
from support.common import ROOT

EXAMPLE = re.compile(r"^```(sql|sql redshift|sh)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?",
                     re.M | re.S)


def output_of(client, script):
    for statement in script.split(";\n")[:-1]:
        cursor = client.execute(statement)
        result = cursor.pgresult
        if "MERGE INTO" in statement:
            yield f"MERGE {cursor.rowcount}"
        for row in range(result.ntuples):
            yield " | ".join(result.get_value(row, i).decode() for i in range(result.nfields))


@pytest.mark.parametrize("backend", [POSTGRES_PLAN[1], WAREHOUSE_PLAN, REDSHIFT], ids=str)
def test_examples(backend, open_backend):
    _, proxy = open_backend(backend)
    manual = (ROOT / "docs/patterns.md").read_text()
    examples = EXAMPLE.findall(manual)
    assert len(examples) == manual.count("```s") > 0
    with proxy.connect() as client:
        for language, script, shown in examples:
            if language == "sh":
                arguments = shlex.split(script.replace('--backend "$BACKEND"', ""))[2:]
                lines = succeeds(proxy, *arguments).splitlines()
                assert [line for line in lines if "_turn" not in line] == shown.splitlines()
            elif language == "sql" or backend is REDSHIFT:
                assert list(output_of(client, script)) == shown.splitlines(), script
