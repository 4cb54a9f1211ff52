import json

import pytest

from pba.cli.main import main


@pytest.fixture
def check(capsys):
    """The JSON of `pba check`, with all that it said as "said"."""

    def run(data, *flags, status=0):
        found = main(["check", str(data), "--json", *map(str, flags)])
        out, err = capsys.readouterr()
        assert found == status, err
        report = json.loads(out) if out else {}
        remarks = [*report.get("notes", []), *report.get("warnings", [])]
        return {**report, "said": " ".join(remarks) + err}

    return run
