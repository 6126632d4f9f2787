"""What the release stored opens whole, and nothing in it is computed again."""

import json
import shutil
import sys
import time

import pytest

from tests.release.conftest import PROGRAMS

pytestmark = pytest.mark.long

AD = """\
ClusterId = {n}
CompletionDate = {end}
EnteredCurrentStatus = {end}
GlobalJobId = "submit.example.org#{n}.0#1772300000"
JobCurrentStartDate = {start}
JobStatus = {status}
LastRemoteHost = "slot1@node{n}.example.org"
NumJobStarts = {n}
Owner = "{owner}"
ProcId = 0
QDate = 1772300000
RemoteWallClockTime = 100.0
RequestCpus = {n}
*** Offset = 0 ClusterId = {n}
"""


def assert_holds(new, old, path="."):
    """Assert that JSON has all that it had. Objects may have gained fields."""
    if isinstance(old, dict):
        for name in old:
            assert_holds(new[name], old[name], f"{path}{name}.")
    elif isinstance(old, list):
        assert len(new) == len(old), path
        for index, item in enumerate(old):
            assert_holds(new[index], item, f"{path}{index}.")
    else:
        assert new == old, path


def assert_same_json(release, head, *words, cwd):
    old, new = (json.loads(version.command(*words, cwd=cwd).stdout) for version in (release, head))
    assert_holds(new, old)
    return new


def exported(version, folder):
    """The release's flows ran backwards. They now end a little earlier, in a slice of their own."""
    events = json.loads(version.command("pypilot", "export", "-o", "-", cwd=folder).stdout)
    events["traceEvents"] = [
        event | {"ts": None} if event["ph"] == "f" else event
        for event in events["traceEvents"]
        if event.get("cat") != "arrival"
    ]
    return events


def test_a_farms_journals(release, head, tmp_path):
    first = release.python(PROGRAMS / "sweep.py", cwd=tmp_path)
    assert (tmp_path / "computed.txt").read_text().count("\n") == 38
    (tmp_path / "computed.txt").unlink()
    reading = [PROGRAMS / "read_journal.py", "plain.db", "prepared.db"]
    held = release.python(*reading, cwd=tmp_path).stdout
    assert head.python(*reading, cwd=tmp_path).stdout == held

    rows = json.loads(head.command("pypilot", "results", "plain.db", "--json", cwd=tmp_path).stdout)
    assert (len(rows), rows[2]["input"], rows[2]["result"]) == (35, "echo(7)", 7)

    for ranks in None, 2:
        again = head.python(PROGRAMS / "sweep.py", ranks=ranks, cwd=tmp_path)
        assert (again.stdout, again.stderr) == (first.stdout, "")
        # On 3.14 the release gave a dataclass a new key in each run, and so recomputed too.
        if sys.version_info < (3, 14) or ranks:
            assert not (tmp_path / "computed.txt").exists()
        (tmp_path / "computed.txt").unlink(missing_ok=True)


def test_an_old_result_is_not_reused_after_a_change(release, head, tmp_path):
    program = (
        "import sys, kept, edited, pypilot as pi\n"
        "K = int(sys.argv[1])\n"
        "def say(name, value): return print(name) or value\n"
        "def with_global(): return say('global', K)\n"
        "def with_module(): return say('module', edited.f())\n"
        "def with_file(path): return say('file', open(path).read())\n"
        "def unchanged(): return say('unchanged', kept.f())\n"
        "with pi.Farm(journal='j.db') as farm:\n"
        "    calls = [with_global], [with_module], [with_file, 'in.txt'], [unchanged]\n"
        "    print(*[farm.submit(*call).result() for call in calls])\n"
    )

    def run(version, number, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        time.sleep(0.02)  # A file's time is only as fine as the kernel's clock.
        return version.python("-B", "-u", "s.py", number, cwd=tmp_path).stdout.split()

    module = "def f(): return {}".format
    run(release, 1, s_py=program, kept_py=module(1), edited_py=module(1), in_txt="1")
    changed = run(head, 2, edited_py=module(2), in_txt="2")
    assert changed == ["global", "module", "file", "2", "2", "2", "1"]
    assert run(head, 2, kept_py=module(3)) == ["unchanged", "2", "2", "2", "3"]


@pytest.mark.parametrize(("ending", "status"), [("finished", 0), ("deadlock", 24)])
def test_a_trace(release, head, tmp_path, ending, status):
    release.python(PROGRAMS / "traced.py", ending, "-pisvc=j", ranks=3, status=status, cwd=tmp_path)
    found = assert_same_json(release, head, "pypilot", "summary", "--json", cwd=tmp_path)
    assert (found["ending"]["state"], found["messages"], found["warnings"]) == (ending, 10, [])
    if ending == "finished":
        assert_holds(exported(head, tmp_path), exported(release, tmp_path))
        assert "worker 1 begins" in head.command("pypilot", "summary", cwd=tmp_path).stdout
        assert "</html>" in head.command("pypilot", "view", "-o", "-", cwd=tmp_path).stdout


def test_a_usage_database(release, head, tmp_path):
    def history(name, *jobs):
        ads = (
            AD.format(n=n, owner=owner, status=status, start=end - 60, end=end)
            for n, owner, status in jobs
            for end in [1772366400 + n * 86400]
        )
        (tmp_path / name).write_text("".join(ads))
        return name

    usage = ["condor-report", "usage", "--db", "usage.db", "--json"]
    old = history("old", (1, "ada", 4), (2, "bo", 3), (3, "ada", 4))
    release.command(*usage, old, cwd=tmp_path)
    report = assert_same_json(release, head, *usage, "--by", "day", cwd=tmp_path)
    assert report["total"]["core_seconds"] == 600

    new = history("new", (3, "ada", 4), (4, "bo", 4))
    total = json.loads(head.command(*usage, new, cwd=tmp_path).stdout)["total"]
    assert (total["jobs"], total["core_seconds"]) == (4, 1000)


def test_a_scaling_table(release, head, tmp_path):
    (tmp_path / "timed.py").write_text("""print('{"seconds": {"=load": 0.25, "query": 2}}')""")
    timing = ["-n", "1", "--repeat", "2", "-o", "old.svg", "--", "timed.py"]
    old = release.command("pypilot", "scale", *timing, cwd=tmp_path)
    new = head.command("pypilot", "scale", "-o", "new.svg", "old.csv", cwd=tmp_path)

    def rows(outcome):
        # The file holds six digits of the wall time, which may round to another fourth.
        return [line.split() for line in outcome.stdout.splitlines() if "wall" not in line]

    assert rows(new) == rows(old)
    assert ["=load", "1", "0.25", "0.25", "0.25", "1.00", "100%"] in rows(new)
    assert (tmp_path / "new.svg").exists()


def test_a_campaign(release, head, tmp_path):
    shutil.copytree(release.root / "examples/campaign", tmp_path, dirs_exist_ok=True)
    release.command("steward", "run", "campaign.toml", status=1, cwd=tmp_path)
    status = ["steward", "status", "campaign.toml", "--json"]
    assert assert_same_json(release, head, *status, cwd=tmp_path)["done"] == 10

    def books():
        lines = head.python(PROGRAMS / "read_journal.py", "campaign.db", cwd=tmp_path).stdout
        files = {path: path.stat().st_mtime_ns for path in tmp_path.glob("archive/**/*.txt")}
        return [line for line in lines.splitlines() if "runaway" not in line], files

    before = books()
    # Only the runaway, which failed, is tried again.
    again = head.command("steward", "run", "campaign.toml", status=1, cwd=tmp_path)
    assert "10 done, 1 failed" in again.stderr
    assert books() == before
    assert (tmp_path / "archive/total.txt").read_text() == "8 walks, mean 47.25 paces\n"
