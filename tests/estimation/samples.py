"""Made-up journals and traces, and a way to call a command without starting a process."""

import json

from click.testing import CliRunner

from pypilot.journal import Attempt, Journal


def call(command, *words):
    return CliRunner().invoke(command, [str(word) for word in words], catch_exceptions=False)


def call_json(command, *words):
    result = call(command, *words, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def attempt(name, seconds, outcome="done", *, key=None, read=0, wrote=0, **fields):
    extra = {"input_bytes": read, "output_bytes": wrote, "ending": "exited", "limits": {"time": 9}}
    return Attempt(key or name, name, outcome, wall_seconds=seconds, extra=extra, **fields)


def write_journal(path, attempts):
    with Journal(path) as journal:
        for each in attempts:
            journal.add(each)
    return path


def trace(scale=1):
    """`split` cuts a file in two, and `count` reads each half. All figures grow with `scale`."""
    sizes = {"whole": 2000, "half1": 1000, "half2": 1000, "sum1": 10, "sum2": 10}
    tasks = [
        ("count_ID2", ["split_ID1"], ["half1"], ["sum1"], 3),
        ("count_ID3", ["split_ID1"], ["half2"], ["sum2"], 3),
        ("split_ID1", [], ["whole"], ["half1", "half2"], 1),
    ]
    specification = {
        "files": [{"id": name, "sizeInBytes": size * scale} for name, size in sizes.items()],
        "tasks": [
            {"id": name, "name": name, "parents": parents, "inputFiles": ins, "outputFiles": outs}
            for name, parents, ins, outs, _ in tasks
        ],
    }
    execution = {"tasks": [{"id": task[0], "runtimeInSeconds": task[-1] * scale} for task in tasks]}
    workflow = {"specification": specification, "execution": execution}
    return {"name": "halves", "schemaVersion": "1.5", "workflow": workflow}
