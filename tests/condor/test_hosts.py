import bz2
import gzip
import lzma
import random

import pytest

from pypilot_apps.common import compiled
from pypilot_apps.common.errors import InputError
from pypilot_apps.condor import shadow
from tests import support
from tests.condor.made_up import history, hosts, job

PREFIX = "03/01/26 12:00:00 (7.0) (123): "


def request(name, outcome="ACCEPTED", prefix=PREFIX):
    return f"{prefix}Request to run on {name} <10.0.0.1:9618?alias=a@b> was {outcome}\n"


def numbered(count):
    return [request("slot1@h", prefix=f"03/01/26 12:00:00 ({n}.0) (9): ") for n in range(count)]


@pytest.mark.parametrize(
    ("name", "section", "pattern"),
    [
        ("slot3@tux-48.cae.wisc.edu", "regular", "tux-#.cae.wisc.edu"),
        ("slot1@cabinet-4-4-25.t2.ucsd.edu", "regular", "cabinet-4-4-#.t#.ucsd.edu"),
        ("slot1@1@s1-01.cs.wisc.edu", "regular", "s1-#.cs.wisc.edu"),
        ("slot1@node12", "regular", "node12"),
        ("slot1@glidein_3.org", "regular", "glidein_#.org"),
        ("my_glidein_1@h", "regular", "h"),
        ("glidein_1@h", "glideins", "h"),
        ("slot1_8@glidein_4_1@BAT0074.MIT.EDU", "glideins", "BAT#.MIT.EDU"),
        ("glidein_4@slot2@h", "glideins", "h"),
    ],
)
def test_names(write, name, section, pattern):
    expected = {"glideins": {}, "regular": {}} | {section: {pattern: 1}}
    assert hosts(write(request(name))) == (expected, [])


def test_any_prefix_counts_and_no_look_alike_does(write):
    prefixes = ["", "11/3 05:38:08 (?.?) (9>10): ", "1798176124 (pid:8) (D_ALWAYS) (1.1) (8): "]
    quoted = request("slot1@forged", prefix="").strip()
    outcomes = ["REFUSED", "DELAYED (it was ACCEPTED)", f"REFUSED code=3 {quoted}", "ACCEPTEDLY"]
    log = [request("slot1@h", prefix=prefix) for prefix in prefixes]
    log += [request("slot1@h", outcome) for outcome in outcomes]
    log += [f'{PREFIX}Args = "{quoted}"\n', f"{PREFIX}Request to run on slot1@torn\n"]
    log += [request("slot1@h")]
    assert hosts(write("".join(log))) == ({"glideins": {}, "regular": {"h": 4}}, [])


@pytest.mark.parametrize("processes", [1, 2, 37])
def test_odd_lines_count_alike_wherever_the_cuts_fall(write, processes):
    line = request("slot1@h")
    log = [
        line.replace("\n", "\r"),
        request("slot1@h", "REFUSED").replace("\n", "\r"),
        line.replace(" <", "  <"),
        request("slot1@torn").partition(":9618")[0] + line,
        f"{PREFIX}Request to run on slot1@torn\n11/03 was ACCEPTED\n",
        f"{PREFIX}Request to run on \n<10.0.0.1:9618> was ACCEPTED\n",
        line,
    ]
    expected = {"glideins": {}, "regular": {"h": 4}}
    assert hosts(write("".join(log)), processes=processes) == (expected, [])


@pytest.mark.parametrize("processes", [1, 2, 300])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_wrapped_line_counts_wherever_the_cuts_fall(write, monkeypatch, processes, end):
    monkeypatch.setattr(shadow, "BLOCK_BYTES", 50)
    line, refused = request("slot1@glidein_1@host"), request("slot1@host", "REFUSED")
    places = range(line.index("slot1"), len(line) - 1)
    log = "".join(text[:at] + end + text[at:] for at in places for text in (line, refused))
    log += line.replace("9618", f"96{end}18").replace("alias", f"ali{end}  as")
    expected = {"glideins": {"host": len(places) + 1}, "regular": {}}
    assert hosts(write(log), processes=processes) == (expected, [])


def test_plain_python_counts_the_same(write, monkeypatch):
    support.need(compiled.module("condor._requests"), "the search is not compiled")
    chance = random.Random(1)
    names = ["slot1@h", "slot1_2@glidein_3@g", "slot@q", "slots@k", "slot1", "", "(null)", "<a>"]
    log = ""
    for _ in range(3000):
        line = request(chance.choice(names), chance.choice(["ACCEPTED"] * 3 + ["REFUSED"]))
        at = chance.randrange(len(line))
        put = chance.choice(["", "", "", " ", "\n", "\r", "q", "<", ">", "@", line])
        log += line[:at] + put + line[at + chance.choice([0, 0, 0, 1, 9, 99]) :]
    path = write(log)
    found = hosts(path, bare_hosts=True)
    assert found[0]["glideins"]["g"] > 100
    assert hosts(path, bare_hosts=True, processes=97) == found
    requests = shadow.request_lines(log.encode())
    monkeypatch.setenv("PYPILOT_PLAIN", "1")
    assert shadow.request_lines(log.encode()) == requests
    assert hosts(path, bare_hosts=True) == found


@pytest.mark.parametrize("processes", [1, 2, 5])
def test_an_unreadable_file_in_a_folder_is_skipped_by_all(write, tmp_path, processes):
    write(request("slot1@h"), "ShadowLog")
    other = write(b"%PDF-1.7\n" + b"some text\n" * 500, "notes.pdf")
    report, [warning] = hosts(tmp_path, processes=processes)
    assert report["regular"] == {"h": 1}
    assert warning.startswith(f"skipped {other}: this is a PDF")


def test_lines_without_a_slot_or_a_name(write):
    log = write(
        request("node5.local") * 2
        + request("")
        + f"{PREFIX}Request to run on <10.0.0.1:9618?a@b> was ACCEPTED\n"
        + f"{PREFIX}Shadow: Request to run a job was ACCEPTED\n"
    )
    report, [warning] = hosts(log)
    assert report["regular"] == {}
    assert warning.startswith("left out 5 accepted requests: 2 with no SLOT@")
    report, [warning] = hosts(log, bare_hosts=True)
    assert report["regular"] == {"node#.local": 2}
    assert warning == "left out 3 accepted requests: 3 with no name"


@pytest.mark.parametrize("processes", [1, 2, 5, 40])
def test_real_logs(data, monkeypatch, processes):
    monkeypatch.setattr(shadow, "BLOCK_BYTES", 700)
    monkeypatch.setattr(shadow, "_NAMES_AT_ONCE", 3)
    monkeypatch.setattr(shadow, "_MOST_NAMES", 2)
    report, warnings = hosts(data / "condor/shadow", processes=processes)
    assert warnings == []
    assert report["glideins"] == {
        "compute-10-#.local": 2,
        "compute-10-#.pool.test": 6,
        "compute-11-#.local": 1,
        "compute-2-#.nys1": 1,
    }
    assert report["regular"] == {"e#.pool.test": 6, "node-#.pool.test": 31, "tux-#.cae.wisc.edu": 3}


def test_a_folder_of_rotated_logs_and_other_files(write, tmp_path):
    lines = (line.encode() for line in numbered(5))
    write(next(lines).replace(b"\n", b"\r\n"), "ShadowLog")
    write(b"\xff caf\xe9\n" + next(lines), "ShadowLog.old")
    empty = write(b"", "ShadowLog.new")
    for number, module in enumerate((gzip, bz2, lzma)):
        write(module.compress(next(lines)), f"archive/ShadowLog.{number}")
    other = write("03/01/26 12:00:00 (pid:4) Started condor_shadow for job 1.0\n", "SchedLog")
    report, [nothing, warning] = hosts(tmp_path, processes=3)
    assert nothing == f"{empty} is empty"
    assert report["regular"] == {"h": 5}
    assert warning.startswith(f"skipped {other}: this is no HTCondor ShadowLog")


@pytest.mark.parametrize("wrap", ["", "\r\n"])
def test_any_copies_of_parts_of_a_log_count_each_request_once(write, monkeypatch, wrap):
    monkeypatch.setattr(shadow, "BLOCK_BYTES", 400)
    chance = random.Random(2)
    lines = [line.replace("9618", f"96{wrap}18") for line in numbered(12)]
    for _ in range(40):
        spans = [sorted(chance.sample(range(13), 2)) for _ in range(chance.randint(2, 4))]
        paths = []
        for number, (start, stop) in enumerate(spans):
            between = chance.choice(["", f"{PREFIX}chatter\n", request("slot1@h", "REFUSED")])
            cut_off = "".join(lines[stop : stop + 1])[: chance.choice([0, 55])]
            paths.append(write(between.join(lines[start:stop]) + cut_off, f"log{number}"))
        report, _ = hosts(*paths, processes=chance.randint(1, 5))
        assert report["regular"] == {"h": len({n for span in spans for n in range(*span)})}, spans


def test_letter_case_does_not_split_a_host(write):
    log = write("".join(request(f"slot1@{name}") for name in ("N1.Org", "n2.org", "Alone")))
    assert hosts(log)[0]["regular"] == {"Alone": 1, "n#.org": 2}


def test_logs_that_only_start_alike_both_count(write):
    first, second, third = numbered(3)
    report, warnings = hosts(write(first + second, "a"), write(first + third, "b"))
    assert (report["regular"], warnings) == ({"h": 4}, [])


@pytest.mark.parametrize("content", [b"\x1f\x8b\x08 damaged" * 9, b"\x28\xb5\x2f\xfd" * 9])
def test_a_file_that_may_be_a_log_is_not_skipped_in_a_folder(write, tmp_path, content):
    write(request("slot1@h"), "ShadowLog")
    write(content, "older")
    with pytest.raises(InputError, match=r"older: .*--allow-incomplete"):
        hosts(tmp_path)


def test_a_cut_off_line_is_skipped_with_a_warning(write):
    line = request("slot1@h")
    report, [warning] = hosts(write(line + line[:-4]))
    assert report["regular"] == {"h": 1}
    assert "cut off" in warning
    assert hosts(write(line + line[:-1])) == ({"glideins": {}, "regular": {"h": 2}}, [])


@pytest.mark.parametrize("content", [history([job()]), "a,b\n1,2\n", bytes(range(256)) * 9])
def test_another_kind_of_file_is_named(write, content):
    with pytest.raises(InputError, match="stranger: this is no HTCondor ShadowLog"):
        hosts(write(request("slot1@h")), write(content, "stranger"), processes=3)


def test_a_damaged_archive_is_an_error_even_in_a_folder(write, tmp_path):
    write(request("slot1@h"), "ShadowLog")
    write(gzip.compress("".join(request(f"s@h{n}") for n in range(9000)).encode())[:-99], "old.gz")
    with pytest.raises(InputError, match=r"old\.gz.*cut off"):
        hosts(tmp_path)
