from pypilot._base.subject import CHANNEL, Subject
from pypilot._deadlock.analysis import SENT, TAKEN, Call, Need, Snapshot, stuck_ranks
from pypilot._deadlock.report import Names, advice_in, deadlock_failure

NAMES = Names(["MAIN", *(f"P{rank}" for rank in range(1, 600))], [f"C{n}" for n in range(600)])


def waits(rank, *needs, call="read", any_suffices=False, counts=None):
    subject = Subject(CHANNEL, f"C{needs[0].counter[0]}")
    return Snapshot(rank, 1, needs, any_suffices, counts or {}, Call(call, subject, "%d", "a.py:9"))


def deadlock_report(stuck, names, unbuffered):
    return deadlock_failure(stuck, names, unbuffered).report


def by_rank(*snapshots):
    return {snapshot.rank: snapshot for snapshot in snapshots}


def reads_from(peer, hopeless=False):
    return Need(peer, (peer, SENT), 1, hopeless)


def test_a_message_on_its_way_is_no_deadlock():
    first = waits(0, reads_from(1))
    assert stuck_ranks(by_rank(first, waits(1, reads_from(0)))) == {0, 1}
    assert stuck_ranks(by_rank(first, waits(1, reads_from(0), counts={(1, SENT): 1}))) == set()


def test_one_running_peer_frees_a_select_but_not_a_gather():
    for any_suffices, expected in ((True, set()), (False, {0, 1})):
        hub = waits(0, reads_from(1), reads_from(2), any_suffices=any_suffices)
        assert stuck_ranks(by_rank(hub, waits(1, reads_from(0)))) == expected


def test_a_cycle_of_writers():
    stuck = by_rank(*(waits(r, Need(1 - r, (r, TAKEN), 1), call="write") for r in (0, 1)))
    assert deadlock_report(stuck, NAMES, unbuffered=False).splitlines() == [
        "pypilot: deadlock: 2 processes wait for something that can never happen",
        "  MAIN in write(\"%d\") on channel 'C0', at a.py:9",
        "    waits for P1 to read",
        "  P1 in write(\"%d\") on channel 'C1', at a.py:9",
        "    waits for MAIN to read",
        "They wait in a cycle: MAIN -> P1 -> MAIN.",
        "A write waits if it is over 4 KiB, or if 64 messages are unread on its channel.",
        "Likely fix: let one of them read before it writes. Or let each read while it is writing:",
        '  with outgoing.writing("%d", ...):',
        "      arrived = incoming.read(...)",
    ]


def test_hundreds_in_one_state_are_grouped():
    stuck = by_rank(*(waits(rank, reads_from(0, hopeless=True)) for rank in range(1, 600)))
    lines = deadlock_report(stuck, NAMES, unbuffered=False).splitlines()
    assert len(lines) == 4
    assert lines[1].startswith("  P1, P2, P3, ... P599 (599 in all) in read")
    assert lines[2] == "    wait for MAIN to write, but MAIN has finished"


def test_a_long_cycle_is_shortened():
    stuck = by_rank(*(waits(rank, reads_from((rank + 1) % 600)) for rank in range(600)))
    report = deadlock_report(stuck, NAMES, unbuffered=False)
    assert "P7 -> (591 more) -> P599 -> MAIN." in report and len(report) < 1000


def test_the_cause_and_its_advice_come_before_those_who_wait_behind_it():
    hub = waits(0, reads_from(1), reads_from(2), reads_from(4, hopeless=True), any_suffices=True)
    stuck = by_rank(hub, waits(1, reads_from(0)), waits(2, reads_from(3)), waits(3, reads_from(2)))
    report = deadlock_report(stuck, NAMES, unbuffered=False)
    lines = [line.split(" in read")[0] for line in report.splitlines() if line[:3] != "   "]
    advice = "Likely fix: each of them reads first, so let one of them write before it reads."
    assert lines[1:5] == ["  P2", "  P3", "They wait in a cycle: P2 -> P3 -> P2.", advice]
    assert lines[5:] == ["The others wait as a result:", "  MAIN", "  P1"]
    assert advice_in(report) == deadlock_failure(stuck, NAMES, False).advice == advice
