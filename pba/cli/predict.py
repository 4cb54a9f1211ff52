"""pba predict"""

import csv
import io
import json
import sys

from pba.cli.terminal import on_terminal
from pba.commands import predict as command
from pba.core.outputs import as_csv_text
from pba.tasks.parts.predicting import Row


@on_terminal()
def predict(
    run: str,
    inputs: list[str],
    device: str,
    out: str | None = None,
    path_column: str | None = None,
    top: int = 1,
    form: str = "csv",
    threshold: float | None = None,
    model: str | None = None,
) -> None:
    flags = {
        "top": None if top == 1 else top,
        "threshold": threshold,
        "format": None if form == "csv" else form,
        "out": out or None,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a file would get the code page
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    results = command.predict(run, model, inputs, device, path_column, given)
    for number, result in enumerate(results):
        if not isinstance(result, Row):
            print(json.dumps(result))
            continue
        if number == 0:
            writer.writerow(map(as_csv_text, ["path", *result.cells]))
        writer.writerow(map(as_csv_text, [result.path, *result.cells.values()]))
