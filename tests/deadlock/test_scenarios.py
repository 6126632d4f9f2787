"""Deadlocks on real ranks. The first fourteen have the shapes of C Pilot's own scenarios."""

import time
from typing import NamedTuple

import pytest

from tests.deadlock.programs import program


class Scenario(NamedTuple):
    bodies: dict[str, str]
    stuck: str
    words: str
    bundles: str = ""
    needs_d: bool = False
    begins_after: float = 0


def reads(*channels):
    return "; ".join(f"{channel}.read('%d')" for channel in channels)


def writes(*channels):
    return "; ".join(f"{channel}.write('%d', 1)" for channel in channels)


LATE = "time.sleep(1)"
BUSY = "time.sleep(40)"
SCENARIOS = {
    "dead_wait": Scenario({"M": "pass", "A": "pass", "B": reads("AB")}, "B", "A has finished"),
    "late_dead_wait_read": Scenario(
        {"M": "pass", "A": LATE, "B": reads("AB")}, "B", "A has finished", begins_after=1
    ),
    "late_dead_wait_write": Scenario(
        {"M": "pass", "A": LATE, "B": writes("BA")}, "B", "A to read, but A has finished",
        needs_d=True, begins_after=1,
    ),
    "dead_wait_select": Scenario(
        {"M": "pass", "A": "pass", "B": "b.select()"}, "B", "on 'AB', but A has finished",
        "b = pilot.selector([AB])",
    ),
    "dead_wait_broadcast": Scenario(
        {"M": "pass", "P": reads("b"), "Q": reads("b")}, "P Q", "MAIN has finished",
        "b = pilot.broadcaster(M, [P, Q])",
    ),
    "dead_wait_reduce": Scenario(
        {"M": "b.reduce('%+/d')", "A": "pass", "B": "b.write('%+/d', 1)"}, "MAIN",
        "A has finished", "b = pilot.reducer([A, B], M)",
    ),
    "deadly_embrace": Scenario(
        {"M": "pass", "A": reads("BA"), "B": reads("AB")}, "A B", "cycle: A -> B -> A"
    ),
    "scatter_deadly_embrace": Scenario(
        {"M": "b.scatter('%d', [1, 2])", "Q": reads("MQ"), "R": reads("QR")}, "Q R",
        "waits for Q to write", "b = pilot.scatterer(M, [Q, R])",
    ),
    "three_proc_cycle_read": Scenario(
        {"M": reads("RM"), "Q": reads("MQ"), "R": reads("QR")}, "MAIN Q R",
        "MAIN -> R -> Q -> MAIN",
    ),
    "three_proc_cycle_write": Scenario(
        {"M": writes("MQ"), "Q": writes("QR"), "R": writes("RM")}, "MAIN Q R",
        "MAIN -> Q -> R -> MAIN", needs_d=True,
    ),
    "three_proc_cycle_gather": Scenario(
        {"M": "b.gather('%d')", "Q": reads("MQ"), "R": reads("QR")}, "MAIN Q R",
        "MAIN -> R -> Q -> MAIN", "b = pilot.gatherer([R], M)",
    ),
    "three_proc_cycle_select": Scenario(
        {"M": "b.select()", "Q": reads("SQ"), "R": reads("QR"), "S": reads("MS")}, "MAIN Q R S",
        "waits for Q or R to write", "b = pilot.selector([QM, RM])",
    ),
    "four_proc_cycle_read": Scenario(
        {"M": reads("SM"), "Q": reads("MQ"), "R": reads("QR"), "S": reads("RS")}, "MAIN Q R S",
        "MAIN -> S -> R -> Q -> MAIN",
    ),
    "unsatisfiable_select": Scenario(
        {"M": writes("MP", "MQ", "MR") + "; b.select()", "P": reads("MP", "MP"),
         "Q": reads("MQ", "MQ"), "R": reads("MR", "MR")}, "MAIN P Q R", "P, Q or R",
        "b = pilot.selector([PM, QM, RM])",
    ),
    "select_loses_a_writer_and_then_the_other": Scenario(
        {"M": "b.select()", "A": "pass", "B": f"{LATE}; {reads('MB')}"}, "MAIN B",
        "A has finished", "b = pilot.selector([AM, BM])", begins_after=1,
    ),
    "select_with_one_channel_closed": Scenario(
        {"M": "b.select()", "A": f"{LATE}; AM.close(); {BUSY}", "B": reads("MB")}, "MAIN B",
        "MAIN -> B -> MAIN", "b = pilot.selector([AM, BM])", begins_after=1,
    ),
    "large_writes_while_main_computes": Scenario(
        {"M": "any(sum(range(999)) < 0 for _ in range(10**9))", "A": "AB.write('%^lf', BIG)",
         "B": "BA.write('%^lf', BIG)"}, "A B", "read before it writes",
    ),
    "full_windows": Scenario(
        {"M": "[MA.write('%d', n) for n in range(65)]",
         "A": "[AM.write('%d', n) for n in range(65)]"}, "MAIN A", "MAIN -> A -> MAIN",
    ),
    "gather_with_one_member_computing": Scenario(
        {"M": "b.gather('%d')", "A": BUSY, "B": reads("MB")}, "MAIN B", "MAIN -> B -> MAIN",
        "b = pilot.gatherer([A, B], M)",
    ),
    "large_broadcast": Scenario(
        {"M": "b.broadcast('%^lf', BIG)", "A": "b.read('%^lf')", "B": reads("AB")}, "MAIN A B",
        "MAIN -> B -> A -> MAIN", "b = pilot.broadcaster(M, [A, B])",
    ),
    "large_reduce": Scenario(
        {"M": "b.reduce('%+/10000lf')", "A": "b.write('%+/10000lf', BIG)", "B": reads("AB")},
        "MAIN A B", "bring all members together", "b = pilot.reducer([A, B], M)",
    ),
    "cycle_behind_a_select": Scenario(
        {"M": "b.select()", "W": reads("MW"), "A": reads("BA"), "B": reads("AB")}, "MAIN W A B",
        "cycle: A -> B -> A.\nLikely fix: each of them reads first", "b = pilot.selector([WM, AM])",
    ),
    "two_at_once": Scenario(
        {"M": reads("AM"), "A": reads("MA"), "B": reads("CB"), "C": reads("BC")}, "MAIN A B C",
        "4 processes wait",
    ),
}  # fmt: skip
QUICK = ("deadly_embrace", "dead_wait_select", "large_reduce", "three_proc_cycle_gather")


def reported(launch, name, options):
    """Check the report on real ranks, and return it with the seconds that it took."""
    scenario = SCENARIOS[name]
    source, places = program(scenario.bodies, scenario.bundles)
    outcome = launch(source, *options, ranks=len(places), deadline=30)
    seconds, report = time.time() - float(outcome.stdout) - scenario.begins_after, outcome.stderr
    assert outcome.status == 24, report
    assert report.startswith("pypilot: deadlock") and report.count("pypilot:") == 1
    assert scenario.words in report and "Likely fix" in report
    for process in scenario.stuck.split():
        [line] = [line for line in report.splitlines() if line.startswith(f"  {process} in ")]
        assert line.endswith(f"at {places[process]}")
    return report, seconds


@pytest.mark.timed
@pytest.mark.parametrize(
    ("name", "options"),
    [(name, ["-pisvc=d"]) for name in SCENARIOS]
    + [(name, []) for name, scenario in SCENARIOS.items() if not scenario.needs_d],
    ids=str,
)
def test_deadlock_is_reported_within_two_seconds(launch, name, options):
    assert reported(launch, name, options)[1] < 2


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in QUICK else pytest.mark.long) for name in SCENARIOS],
)
def test_deadlock_is_reported_alike_on_ranks_and_in_simulation(launch, name):
    scenario = SCENARIOS[name]
    options = ["-pisvc=d"] * scenario.needs_d
    report, _ = reported(launch, name, options)
    source, places = program(scenario.bodies, scenario.bundles)
    # A MAIN that computes for ever holds up the others until its turn is cut short.
    hogs = name == "large_writes_while_main_computes"
    settings = ["--longest-turn", 1] if hogs else []
    again = launch(source, *options, ranks=len(places), simulated=settings, deadline=30)
    ours = again.stderr
    if hogs:
        ours = ours.partition("\n")[2].replace("--longest-turn 1.0 ", "")
    # Open MPI's launcher may add words of its own after the report.
    assert again.status == 24 and ours.endswith("replay`.\n") and report.startswith(ours), ours


@pytest.mark.parametrize("name", [name for name, s in SCENARIOS.items() if s.needs_d])
def test_buffering_hides_it_but_the_messages_are_named(launch, name):
    outcome = launch(program(SCENARIOS[name].bodies)[0], ranks=3)
    assert outcome.status == 0 and "went unread" in outcome.stderr


@pytest.mark.parametrize(("options", "status"), [([], 0), (["-pisvc=d"], 24)])
def test_reduce_writers_that_depend_on_each_other(launch, options, status):
    bodies = {
        "M": "b.reduce('%+/d')",
        "A": f"b.write('%+/d', 1); {writes('AB')}",
        "B": f"{reads('AB')}; b.write('%+/d', 1)",
    }
    outcome = launch(program(bodies, "b = pilot.reducer([A, B], M)")[0], *options, ranks=3)
    assert outcome.status == status


@pytest.mark.long
def test_many_ranks_get_one_grouped_report(launch):
    source = """
        import pypilot as pi
        pilot = pi.configure()
        workers = [pilot.process(lambda: out.read("%d")) for _ in range(pilot.size - 1)]
        out, rows = pilot.broadcaster(pi.MAIN, workers), pilot.gatherer(workers, pi.MAIN)
        with pilot.start():
            rows.gather("%d")
    """
    outcome = launch(source, ranks=24)
    assert outcome.status == 24 and outcome.stderr.count("pypilot:") == 1
    assert "P1, P2, P3, ... P23 (23 in all) in read" in outcome.stderr
