"""Real programs on real ranks."""

import json
import sys
import textwrap
import time
from pickle import dumps

import pytest

from pypilot._trace.analyse.findings import analyse, findings
from pypilot._trace.format import HEADER, Outcome, TraceError
from pypilot._trace.read.preview_text import preview_texts
from tests import support

PROGRAMS = support.ROOT / "tests/trace/programs"
EVERY_CALL = PROGRAMS / "every_call.py"

# MAIN and a worker, with a channel each way.
PAIR = """
import os, time
import pypilot as pi

def work():
{work}

pilot = pi.configure()
worker = pilot.process(work, name="W")
down, up = pilot.channel(pi.MAIN, worker, "down"), pilot.channel(worker, pi.MAIN, "up")
with pilot.start():
{main}
"""

SERIAL = """
    import pypilot as pi
    pilot = pi.configure()
    pilot.log("early")
    with pilot.start():
        print("done")
"""


def pair(main, work):
    bodies = {"main": main, "work": work}
    return PAIR.format(
        **{k: textwrap.indent(textwrap.dedent(v), "    ") for k, v in bodies.items()}
    )


def place_of(text):
    return f"every_call.py:{support.line_of(EVERY_CALL, text)}"


def messages_in(analysis):
    """Each message as its channel, the two calls, its size and its value."""
    trace, messages = analysis.trace, analysis.messages
    texts, text_of = preview_texts(trace)

    def told(call):
        return f"{trace.graph.processes[trace.calls.process[call]]} {trace.site_of(call).call}"

    rows = zip(messages.route, messages.write, messages.read, messages.size, strict=True)
    return [
        (trace.graph.channels[channel].name, told(write), told(read), size, texts[text_of[write]])
        for channel, write, read, size in rows
    ]


@pytest.fixture(scope="module")
def every_call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_call")
    # The fourth rank is spare.
    command = [sys.executable, EVERY_CALL, "-pisvc=cj", "-pilog=out/run"]
    outcome = support.run(command, ranks=4, cwd=folder)
    assert (outcome.status, outcome.stderr) == (0, "")
    return folder / "out"


def test_every_message_appears_once_with_its_ends(every_call):
    analysis = analyse(every_call / "run.trace")
    shares = "[float64[2] 0, 0, float64[5] 1, …"
    assert messages_in(analysis) == [
        ("jobs[0]", "MAIN broadcast", "quick read", 12, "7, 0.25"),
        ("jobs[1]", "MAIN broadcast", "slow read", 12, "7, 0.25"),
        ("shares[0]", "MAIN scatter", "quick read", 16, shares),
        ("shares[1]", "MAIN scatter", "slow read", 40, shares),
        ("names[0]", "quick write", "MAIN gather", 8, "'worker 0'"),
        ("names[1]", "slow write", "MAIN gather", 8, "'worker 1'"),
        ("total[0]", "quick write", "MAIN reduce", 4, "1"),
        ("total[1]", "slow write", "MAIN reduce", 4, "2"),
        ("from quick", "quick write", "MAIN read", 24, "float64[3] 0, 1, …"),
        ("from quick", "quick write", "MAIN read", 24, "float64[3] 1, 2, …"),
        ("from slow", "slow write", "MAIN read", 8024, "float64[1003] 0, 1, …"),
        ("from slow", "slow write", "MAIN read", 8024, "float64[1003] 1, 2, …"),
    ]
    trace = analysis.trace
    assert all(f".{site.call}(" in site.place.text for site in trace.sites)
    assert "13" in preview_texts(trace)[0]
    assert [(note.text, note.place.line) for note in trace.notes] == [
        ("off\twe go", support.line_of(EVERY_CALL, "we go"))
    ]
    assert (analysis.ending.state, trace.warnings) == ("finished", [])


def test_the_slow_worker_is_on_the_critical_path(every_call):
    outcome = support.run([support.BIN / "pypilot", "summary", "--json", every_call / "run.trace"])
    found = json.loads(outcome.stdout)
    stretches = found["critical_path"]["stretches"]
    (sleep,) = [
        row
        for row in stretches
        if (row["process"], row["after"]) == ("slow", place_of("total.write"))
    ]
    assert sleep["before"] == place_of("replies[index].write")
    assert sleep["seconds"] >= 0.5


def test_the_call_log_has_a_line_for_each_call(every_call):
    lines = (every_call / "run.log").read_text().splitlines()
    rows = [line.split("\t")[1:] for line in lines if not line.startswith("#")]
    assert ["MAIN", "note", "", place_of("we go"), "", r"off\twe go"] in rows
    assert ["MAIN", "broadcast", "jobs", place_of("jobs.broadcast"), "%d %lf", "7, 0.25"] in rows
    assert [row[1] for row in rows if row[0] == "slow"] == [
        *["read"] * 2,
        *["write"] * 4,
        "close",
        "finished",
    ]
    assert len(rows) == len(analyse(every_call / "run.trace").trace.calls) + 4


def test_a_real_trace_shows_its_source_in_the_browser(every_call, show):
    viewer = show(every_call / "run.trace")
    viewer.page.fill("#search", "worker 1")
    lines = set()
    for _ in range(2):
        viewer.page.keyboard.press("Enter")
        lines.add(viewer.text("#details .current").strip())
    assert lines == {'names.write("%s", f"worker {index}")', 'names.gather("%s")'}


def test_calls_that_fail_or_find_nothing_keep_the_messages_paired(launch, tmp_path):
    outcome = launch(PROGRAMS / "failing_calls.py", "-pisvc=j", ranks=2)
    errors = ["TimeoutError", "FormatError", "FormatError", "FormatMismatch", "ValueError"]
    assert (outcome.status, outcome.stdout.split()) == (0, errors)
    analysis = analyse(tmp_path / "pilot.trace")
    assert [row[-1] for row in messages_in(analysis)] == ["1", "2", "<Bad>", "{'k': [None]}"]
    trace = analysis.trace
    outcomes = " ".join(Outcome(o).name for o in trace.calls.outcome[trace.calls.process == 0])
    assert outcomes == "NOTHING NOTHING FAILED FAILED DONE FAILED DONE REFUSED DONE CLOSED"
    assert {"asked 500 times", "1.5"} <= set(preview_texts(trace)[0])
    assert trace.site_of(analysis.messages.read[-1]).place.text == 'list(up.messages("%o"))'


def test_a_refused_thread_disturbs_neither_the_program_nor_the_trace(launch, tmp_path):
    outcome = launch(PROGRAMS / "refused_thread.py", "-pisvc=j", ranks=2)
    assert (outcome.status, outcome.stderr) == (0, "")
    calls = analyse(tmp_path / "pilot.trace").trace.calls
    assert calls.outcome[calls.process == 0].tolist() == [Outcome.DONE]


def test_repeated_calls_keep_their_own_line_format_size_and_value(launch, tmp_path):
    assert launch(PROGRAMS / "repeated_calls.py", "-pisvc=j", ranks=2).status == 0
    analysis = analyse(tmp_path / "pilot.trace")
    small = [(16, "float64[2] 1, 1"), (8, "int32[2] 0, 1")]
    large = [(4800, "float64[600] 1, 1, …"), (2400, "int32[600] 0, 1, 2, …")]
    assert [row[-2:] for row in messages_in(analysis)] == 2 * small + 2 * large
    sites = [analysis.trace.site_of(call) for call in analysis.messages.write]
    assert [site.format for site in sites] == 2 * ["%2lf", "%*d"] + 2 * ["%600lf", "%*d"]
    assert [site.place.line - sites[0].place.line for site in sites] == 4 * [0, 1]


@pytest.mark.parametrize(("fmt", "encode"), [("%s", str.encode), ("%o", dumps)])
def test_repeated_strings_and_objects_keep_their_own_size(launch, tmp_path, fmt, encode):
    lengths = [3, 0, 7, 5000, 2]
    main = f'for n in {lengths}: down.write("{fmt}", "x" * n)'
    work = f'for _ in range(5): down.read("{fmt}")'
    assert launch(pair(main, work), "-pisvc=j", ranks=2).status == 0
    sizes = [len(encode("x" * length)) for length in lengths]
    calls = analyse(tmp_path / "pilot.trace").trace.calls
    assert [calls.size[calls.process == rank].tolist() for rank in (0, 1)] == [sizes, sizes]


def test_a_method_taken_before_the_start_is_recorded_too(launch, tmp_path):
    program = pair('read("%d"); up.read("%d")', 'up.write("%d", 1); write("%d", 2)').replace(
        "with pilot", "read, write = up.read, up.write\nwith pilot"
    )
    assert launch(program, "-pisvc=cj", ranks=2).status == 0
    assert messages_in(analyse(tmp_path / "pilot.trace")) == [
        ("up", "W write", "MAIN read", 4, value) for value in "12"
    ]
    assert (tmp_path / "pilot.log").read_text().count("\twrite\t") == 2


def test_a_deadlock_is_recorded_and_opens_on_its_cycle(launch, tmp_path, show):
    assert launch(pair('up.read("%d")', 'down.read("%d")'), "-pisvc=jc", ranks=2).status == 24
    assert "deadlock" in (tmp_path / "pilot.log").read_text().splitlines()[-1]
    viewer = show(tmp_path / "pilot.trace")
    assert viewer.text("#verdict h2") == "Deadlock: MAIN and W wait for each other."
    assert viewer.text("#verdict .advice").startswith("Likely fix")
    assert viewer.texts("#verdict li code") == ['up.read("%d")', 'down.read("%d")']
    assert viewer.texts("#diagram .process.culprit title") == ["MAIN", "W"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("int('x')", "ValueError: invalid literal for int() with base 10: 'x'"),
        ("pilot.abort('no input')", "no input"),
        ("down.read('%lf')", "format mismatch on channel 'down' (MAIN -> W)"),
    ],
)
def test_a_failure_names_its_process_line_and_cause(launch, tmp_path, line, cause):
    main = 'down.write("%d", 1); up.read("%d")'
    assert launch(pair(main, line), "-pisvc=j", ranks=2).status != 0
    ending = analyse(tmp_path / "pilot.trace").ending
    assert (ending.state, ending.headline) == ("failed", "W failed at program.py:6")
    assert ending.failures[0].cause.endswith(cause)


def test_a_job_can_be_read_while_it_runs_and_after_kill_9(tmp_path):
    main = 'down.write("%d", 1); up.read("%d")'
    (tmp_path / "program.py").write_text(pair(main, 'down.read("%d"); time.sleep(60)'))
    job = support.start([sys.executable, "program.py", "-pisvc=j"], ranks=2, cwd=tmp_path)

    def alive():
        return HEADER.unpack_from((tmp_path / "pilot.trace" / "rank-0.calls").read_bytes())[-1]

    def once(condition):
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            try:
                found = findings(analyse(tmp_path / "pilot.trace"))
                if condition(found):
                    return found
            except TraceError:
                pass
            time.sleep(0.05)
        pytest.fail("the trace never showed it")

    try:
        running = once(lambda found: found["calls"] == 3 and not found["channels"][0]["unread"])
        seen = time.perf_counter_ns()
        assert support.eventually(lambda: alive() > seen + 0.2e9, 30)
    finally:
        support.kill_tree(job)
        support.finish(job)
    killed = once(lambda found: found["ending"]["state"] != "running")
    assert killed["processes"][0]["waiting_seconds"] >= 0.2
    for found, state in [(running, "running"), (killed, "killed")]:
        assert (found["ending"]["state"], found["messages"]) == (state, 1)
        (blocked,) = found["ending"]["blocked"]
        assert blocked["text"] == "MAIN waits for W: read on 'up' at program.py:12"


def test_ctrl_c_leaves_the_waits_and_blames_nobody(launch, tmp_path):
    assert launch(PROGRAMS / "interrupted.py", "-pisvc=j", ranks=2).status != 0
    ending = analyse(tmp_path / "pilot.trace").ending
    assert (ending.state, ending.culprits) == ("interrupted", ())
    assert [(entry.process, entry.peers) for entry in ending.blocked] == [(0, (1,))]


def test_a_host_whose_clock_is_an_hour_out_is_aligned(launch, tmp_path):
    assert launch(PROGRAMS / "other_clock.py", "-pisvc=j", ranks=2).status == 0
    analysis = analyse(tmp_path / "pilot.trace")
    trace, messages = analysis.trace, analysis.messages
    assert trace.lanes[1].host == "elsewhere"
    assert trace.duration < 60e9
    assert (trace.calls.start[messages.write] <= trace.calls.end[messages.read]).all()


def test_a_full_disk_stops_the_trace_and_not_the_program(launch, tmp_path):
    outcome = launch(PROGRAMS / "full_disk.py", "-pisvc=j", ranks=2)
    assert (outcome.status, outcome.stdout) == (0, f"{sum(range(12000))}\n")
    assert outcome.stderr.count("pypilot: warning: rank 0 stops recording") == 1
    trace = analyse(tmp_path / "pilot.trace").trace
    assert [lane.stop - lane.first for lane in trace.lanes] == [4095, 12001]
    assert "MAIN: recording stopped early" in trace.warnings[0]


def test_files_in_the_way_are_kept_and_the_program_runs(launch, tmp_path):
    for name in ("pilot.trace", "pilot.log"):
        (tmp_path / name).write_text("mine")
    outcome = launch(SERIAL, "-pisvc=cj")
    assert (outcome.status, outcome.stdout) == (0, "done\n")
    assert outcome.stderr.count("pypilot: warning: nothing is recorded") == 2
    assert (tmp_path / "pilot.log").read_text() == (tmp_path / "pilot.trace").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "made"),
    [
        ([], set()),
        (["-pisvc=j"], {"pilot.trace"}),
        (["-pisvc=c"], {"pilot.log"}),
        (["-pilog=run.1"], {"run.1.log"}),
        (["-pisvc=cj", "-pilog=run.log"], {"run.log", "run.trace"}),
    ],
)
def test_the_options_decide_what_is_written(launch, tmp_path, options, made):
    outcome = launch(SERIAL + "    import sys; print('pypilot._trace' in sys.modules)", *options)
    assert outcome.stdout.split() == ["done", str(bool(made))]
    assert {path.name for path in tmp_path.iterdir()} == {"program.py", *made}
    for name in made:
        path = tmp_path / name
        assert "early" in (path / "rank-0.jsonl" if path.is_dir() else path).read_text()
