import pytest

from tests.deadlock.programs import program
from tests.deadlock.test_scenarios import reads, writes

SLOW = "time.sleep(1.5)"
STOP_FOR_A_WHILE = (
    "import subprocess; subprocess.Popen("
    "f'sleep 0.7; kill -STOP {os.getpid()}; sleep 3; kill -CONT {os.getpid()}', shell=True)"
)
HELPERS = """
def times_out(call):
    try:
        call()
    except TimeoutError:
        return
    raise AssertionError("it returned")

def alarm_in(seconds):
    def ring(*_):
        raise TimeoutError
    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)

select = pilot.selector([AM, BM])
rows = pilot.gatherer([A, B], M)
"""
CASES = {
    "chain_behind_a_computation": {
        "M": reads("AM"),
        "A": f"{reads('BA')}; {writes('AM')}",
        "B": f"{reads('CB')}; {writes('BA')}",
        "C": f"end = time.time() + 2; any(time.time() > end for _ in range(10**9)); {writes('CB')}",
    },
    "old_snapshots_form_a_cycle": {
        "M": f"{reads('AM')}; {SLOW}; {writes('MA')}",
        "A": f"time.sleep(0.8); {writes('AM')}; {reads('MA')}",
        "B": "pass",
    },
    "select_with_one_live_writer": {
        "M": f"select.select(); {reads('BM')}; {writes('MA')}",
        "A": reads("MA"),
        "B": f"{SLOW}; {writes('BM')}",
    },
    "timed_wait_in_a_cycle": {
        "M": f"times_out(lambda: AM.read('%d', timeout=1.5)); {writes('MA')}",
        "A": reads("MA"),
        "B": "times_out(lambda: AB.read('%d', timeout=1))",
    },
    "polling_a_finished_writer": {
        "M": "end = time.time() + 1; any(AM.has_data() or time.time() > end for _ in range(10**9))",
        "A": "pass",
        "B": "pass",
    },
    "gather_frees_one_writer_who_frees_the_other": {
        "M": "rows.gather('%^lf')",
        "A": f"time.sleep(0.8); rows.write('%^lf', BIG); {SLOW}; {writes('AB')}",
        "B": f"{reads('AB')}; rows.write('%^lf', BIG)",
    },
    "large_transfers": {
        "M": "[MA.write('%^lf', np.ones(2**25)) or BM.read('%^lf') for _ in range(2)]",
        "A": "[AB.write('%^lf', MA.read('%^lf')) for _ in range(2)]",
        "B": "[BM.write('%^lf', AB.read('%^lf')) for _ in range(2)]",
    },
    "stopped_with_a_message_on_its_way": {
        "M": f"{SLOW}; {writes('MA')}; {reads('BM')}",
        "A": f"{STOP_FOR_A_WHILE}; {reads('MA')}; {writes('AB')}",
        "B": f"{reads('AB')}; {writes('BM')}",
    },
    "a_signal_handler_ends_the_wait": {
        "M": f"alarm_in(1); times_out(lambda: {reads('AM')}); time.sleep(2); {writes('MA')}",
        "A": f"times_out(lambda: MA.read('%d', timeout=1.2)); {reads('MA')}",
        "B": "pass",
    },
}


QUICK = ("select_with_one_live_writer", "timed_wait_in_a_cycle")


@pytest.mark.parametrize("options", [[], pytest.param(["-pisvc=d"], marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.long) for name in CASES]
)
def test_a_slow_program_is_not_accused(launch, name, options):
    outcome = launch(program(CASES[name], HELPERS)[0], *options, ranks=len(CASES[name]))
    assert (outcome.status, outcome.stderr) == (0, "")
