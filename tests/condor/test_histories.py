import gzip
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot_apps.common.errors import InputError
from pypilot_apps.condor import histories, inputs, text_ads
from pypilot_apps.condor.jobs import read_number
from pypilot_apps.condor.text_ads import TextAds
from tests.condor.made_up import (
    FORMS,
    NOON,
    REAL_TOTAL,
    XML_START,
    Expression,
    counts_and_seconds,
    history,
    job,
    lines,
    read_jobs,
    summarise,
    total,
)

every_form = pytest.mark.parametrize("form", FORMS)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(histories, "BLOCK_BYTES", 300)
    monkeypatch.setattr(histories, "BATCH_BYTES", 5000)


def ids_read(path, processes=1, **options):
    batches, warnings = read_jobs(path, processes=processes, **options)
    return sorted(int(n) for jobs in batches for n in jobs["ClusterId"]), warnings


def refused(path, cause, processes=1):
    """Check the refusal, and return the jobs that count if the user says to go on."""
    with pytest.raises(InputError, match=f"{cause}.*--allow-incomplete"):
        ids_read(path, processes)
    numbers, [warning] = ids_read(path, processes, allow_incomplete=True)
    assert re.search(cause, warning)
    return numbers


@pytest.mark.parametrize("processes", [1, 2, 5])
def test_real_histories(data, processes):
    folder = data / "condor/history"
    for path in [folder, *folder.iterdir()]:
        assert total(path, processes=processes) == REAL_TOTAL


@every_form
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_ad_is_read_once_wherever_the_cuts_fall(write, small_blocks, form, line_end):
    ads = [job(n, ToE={"Who": "itself"}) for n in range(6)]
    path = write(FORMS[form](ads).replace("\n", line_end))
    for processes in (1, 2, 5, 300):
        assert ids_read(path, processes) == (list(range(6)), [])
    assert len(read_jobs(path, processes=300)[0]) == 6


@every_form
def test_a_file_cut_off_anywhere_is_refused(write, form):
    ads = [job(n) for n in range(3)]
    text = FORMS[form](ads)
    start = text.rindex("-n 3")
    for end in range(start, text.rindex("RemoteWallClockTime") + 20, 7):
        name = "history.20260301T120000" if form == "history" else "history"
        assert refused(write(text[:end], name), "cut off", processes=1 + end % 3) == [0, 1]


def test_the_tail_of_a_live_history_is_skipped(write):
    numbers, [warning] = ids_read(write(history([job(1)]) + lines(job(2))))
    assert numbers == [1]
    assert "cut off" in warning


def test_a_history_cut_off_in_its_first_ad_is_still_a_history(write):
    numbers, [warning] = ids_read(write(history([job()])[:20], "history"))
    assert numbers == []
    assert "cut off" in warning


def test_per_job_files(write, tmp_path):
    for number in range(5):
        write(lines(job(number)), f"done/history.{number}.0")
    write(lines(job(5, Last="a string")).rstrip(), "done/history.5.0")
    write(history([job(99)]), "7/0/cluster7.proc0.subproc0/planted")
    write(lines(job(6, Last=True)).rstrip(), "done/history.6.0")
    assert ids_read(tmp_path, 2) == (list(range(7)), [])


def test_old_style_ads(write):
    old = lines(job(1, JobStatus=1, RemoteWallClockTime=0.0, CompletionDate=0, Owner="nobody"))
    old += 'JobStatus = 4\nRemoteWallClockTime = 80.000000\nOwner = "ada"\nExitBySignal = TRUE\n'
    old += f"CompletionDate = {NOON}\n***\n"
    old += lines(job(2, JobStatus=3, CompletionDate=0, GlobalJobId=None))
    old += "ExitBySignal = FALSE\n***\n"
    summary, _ = summarise(write(old))
    assert summary.groups() == {
        "ada": dict(zip(REAL_TOTAL, [2, 1, 0, 180, 180, 60, 0, 2, 0, 0, 0], strict=True))
    }
    [jobs], _ = read_jobs(write(old))
    assert jobs["ExitBySignal"].tolist() == [1, 0]


@every_form
@pytest.mark.parametrize("spell", [str.lower, str.upper])
def test_names_in_any_case(write, form, spell):
    ad = {spell(name): value for name, value in job(RequestCpus=3).items()}
    assert total(write(FORMS[form]([ad])))["core_seconds"] == 300


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace(" = ", "="),
        lambda text: text.replace(" = ", " \t=   ").replace("\n", " \n"),
        lambda text: "  " + text.replace("\n", "\n\t"),
        lambda text: text.replace("GlobalJobId", "\0\0\0GlobalJobId"),
        lambda text: "\ufeff" + text,
    ],
)
@pytest.mark.parametrize("form", ["history", "long"])
def test_other_spacing(write, form, respell):
    text = FORMS[form]([job(1), job(2, Owner="bob")])
    assert summarise(write(respell(text)))[0].groups() == summarise(write(text))[0].groups()


@every_form
def test_look_alikes_are_not_read(write, form):
    decoys = {
        "Note": '*** Offset = 0 "}, {"Owner": "eve"} </c><c> RemoteWallClockTime = 9',
        "Nested": {"Owner": "eve", "RequestCpus": 64, "JobStatus": 3},
        "OwnerGroup": "eve",
        "RequestCpusMax": 64,
        "LastRemoteWallClockTime": 9.0,
    }
    summary, warnings = summarise(write(FORMS[form]([job(1, **decoys), job(2)])), processes=9)
    assert warnings == []
    assert summary.groups() == summarise(write(history([job(1), job(2)])))[0].groups()


@every_form
def test_text_is_the_same_in_every_form(write, form):
    owners = ['o"neil', "DOMAIN\\ada", "müller", "<a & b>"]
    text = FORMS[form]([job(n, Owner=owner) for n, owner in enumerate(owners)])
    for encoding in ("utf-8", "cp1252", "utf-16"):
        assert list(summarise(write(text.encode(encoding)))[0].groups()) == sorted(owners)


@every_form
def test_expressions(write, form):
    choice = Expression('ifThenElse(Site == "a", 8, 4)')
    ads = [
        job(1, RequestCpus=choice, CpusProvisioned=8),
        job(2, RequestCpus=choice),
        job(3, RequestCpus="2", CpusProvisioned=Expression("undefined")),
        job(4, RemoteWallClockTime=Expression("Foo + 1")),
    ]
    assert total(write(FORMS[form](ads)))["core_seconds"] is None
    summary, _ = summarise(write(FORMS[form](ads)), partial=True)
    assert summary.total()["core_seconds"] == 800 + 100 + 200
    assert summary.gaps.total() == 1
    assert list(summary.suspects.values()) == ["RemoteWallClockTime is not a plain number"]


@given(st.lists(st.text("0123456789.-e x", max_size=20) | st.integers(0).map(str), min_size=1))
def test_the_fast_way_to_read_numbers_agrees_with_the_plain_way(values):
    ads = TextAds([f"QDate = {value}\n\n".encode() for value in values])
    assert ads.numbers("QDate").tolist() == pytest.approx(list(map(read_number, values)), rel=1e-15)


@every_form
def test_a_huge_ad(write, form):
    ads = [job(0, Environment="x" * (3 << 20)), job(1, **{f"A{n}": n for n in range(9000)}), job(2)]
    assert ids_read(write(FORMS[form](ads)), 2) == ([0, 1, 2], [])


@every_form
def test_an_ad_over_the_limit_is_refused(write, small_blocks, monkeypatch, form):
    for module in (inputs, text_ads):
        monkeypatch.setattr(module, "AD_LIMIT", 2000)
    assert ids_read(write(FORMS[form](map(job, range(20)))))[0] == list(range(20))
    with pytest.raises(InputError, match=r"input, line \d+: an ad is longer than"):
        ids_read(write(FORMS[form]([job(**{f"A{n}": n for n in range(900)})])))


@every_form
def test_exports_appended_to_each_other_and_compressed(write, form):
    text = FORMS[form]([job(0), job(1)]) + FORMS[form]([job(2)])
    assert ids_read(write(text), 4) == ([0, 1, 2], [])
    assert ids_read(write(gzip.compress(text.encode())), 4) == ([0, 1, 2], [])


@pytest.mark.parametrize("indent", [None, 0, 4])
def test_json_laid_out_anew(write, small_blocks, indent):
    ads = [job(n, Inputs=[{"JobStatus": 1}, {"JobStatus": 2}]) for n in range(4)]
    assert ids_read(write(json.dumps(ads, indent=indent)), 7) == ([0, 1, 2, 3], [])


@pytest.mark.parametrize(
    ("form", "name"), [("json", "a"), ("xml", "a"), ("history", "history"), ("long", "history.7.0")]
)
def test_a_file_that_rightly_holds_no_jobs(write, form, name):
    path = write(FORMS[form]([]), name)
    assert ids_read(path, 3) == ([], [f"{path} is empty"])


def test_an_export_that_failed_is_refused(write, tmp_path):
    assert refused(write("", "b.long"), "b.long: the file is empty") == []
    write(FORMS["long"]([job()]), "a.long")
    assert refused(tmp_path, "b.long: the file is empty") == [1]
    (tmp_path / "b.long").rename(tmp_path / "lock")
    assert ids_read(tmp_path)[0] == [1]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("March\n" + FORMS["json"]([job(2)]), "b", "other text above it"),
        (FORMS["json"]([{"Owner": "ada", "RemoteWallClockTime": 5}]), "b", "no id"),
        (history([job(2, JobStatus=None, RemoteWallClockTime=None)]), "b", "no JobStatus"),
        ('Args = "-n 3"\n', "history.2.0", "cut off"),
        ("[\n", "b", "not closed"),
    ],
)
def test_jobs_in_a_folder_are_never_skipped(write, tmp_path, content, name, cause):
    write(history([job(1)]), "a")
    write(content, name)
    assert refused(tmp_path, cause) == [1]


@every_form
def test_the_ads_of_busy_machines_are_no_jobs(write, form):
    slot = job(2, MyType="Machine")
    with pytest.raises(InputError, match="no HTCondor job history: it holds ads of machines"):
        ids_read(write(FORMS[form]([slot])))
    assert refused(write(FORMS[form]([job(1, MyType="Job"), slot])), "1 ad of machines") == [1]


def test_an_epoch_file(write):
    running = {"JobStatus": 2, "CompletionDate": None, "EnteredCurrentStatus": NOON - 60}
    records = [
        ("SPAWN", job(**running, RemoteWallClockTime=0.0, EpochWriteDate=NOON - 60)),
        ("INPUT", {"GlobalJobId": job()["GlobalJobId"], "ClusterId": 1, "TransferSuccess": True}),
        ("EPOCH", job(**running, RemoteWallClockTime=99.0, EpochWriteDate=NOON)),
    ]
    epochs = write(
        "".join(f"{lines(ad)}*** {kind} ClusterId=1\n" for kind, ad in records), "epochs"
    )
    summary, warnings = summarise(epochs)
    assert counts_and_seconds(summary.total()) == [1, 0, 0, 99, 99, 0, 0]
    assert summary.unfinished == 1
    assert warnings == [f"{epochs}: left out 1 ad of no job, such as the records of file transfers"]
    summary, _ = summarise(write(history([job()])), epochs)
    assert counts_and_seconds(summary.total()) == [1, 0, 0, 100, 100, 60, 0]


def test_ads_that_run_together_are_not_mixed(write):
    text = history([job(0)]) + lines(job(1)) + lines(job(2)) + history([job(3)])
    assert refused(write(text), r"the ads of 3 jobs, from .*#1\.0#.* to .*#3\.0#") == [0]
    cut_early = lines(job(1)).partition("GlobalJobId")[0]
    assert refused(write(cut_early + history([job(2), job(3)])), "run together") == [3]


@pytest.mark.parametrize("form", ["json", "jsonl", "xml"])
@pytest.mark.parametrize("after", ["Owner", "ada", "QDate"])
def test_an_export_appended_to_a_cut_off_one_is_refused_alike_by_all(write, form, after):
    cut_off = "".join(FORMS[form]([job(0), job(1)]).rpartition(after)[:2])
    whole_lines = cut_off if form == "jsonl" else cut_off.rpartition("\n")[0]
    path = write(f"{whole_lines}\n{FORMS[form]([job(2), job(3)])}")
    messages = set()
    for processes in (1, 2, 5, 37):
        with pytest.raises(InputError, match=r"input, line \d+: the .* is damaged") as caught:
            ids_read(path, processes)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize("word", ["nan", "1_0", "-inf", "1 2"])
def test_only_classad_numbers_are_numbers(write, word):
    summary, _ = summarise(write(history([job(RemoteWallClockTime=Expression(word))])))
    assert list(summary.suspects.values()) == ["RemoteWallClockTime is not a plain number"]


@pytest.mark.parametrize("form", ["json", "jsonl", "xml"])
@pytest.mark.parametrize("processes", [1, 3])
def test_damage_in_the_middle_names_its_line(write, small_blocks, form, processes):
    text = FORMS[form](job(n, Owner=f"user{n}") for n in range(6)).replace("user4", '" <<')
    line = text.count("\n", 0, text.index("<<")) + 1
    with pytest.raises(InputError, match=f"input, line {line}: the .* is damaged"):
        ids_read(write(text), processes)


def test_xml_expands_no_entity(write):
    secret = write("secret", "secret")
    ads = FORMS["xml"]([job()]).removeprefix(XML_START).replace("ada", "&e;")
    for declaration in ('"text"', f'SYSTEM "{secret.as_uri()}"'):
        with pytest.raises(InputError, match="declares entities"):
            ids_read(write(f"<!DOCTYPE classads [<!ENTITY e {declaration}>]>\n<classads>\n{ads}"))
    with pytest.raises(InputError, match="undefined entity"):
        ids_read(write(XML_START + ads))


@pytest.mark.parametrize(
    "content",
    [
        "03/01/26 12:00:00 (7.0) (123): Job 7.0 terminated\n",
        "DAEMON_LIST = MASTER\nLOG = /var/log\n",
        'MyType = "Machine"\n\n',
        '{"name": "a package"}\n',
        "[1, 2]",
        "<html><body/></html>",
        bytes(range(256)) * 9,
    ],
)
def test_another_kind_of_file_is_named(write, tmp_path, content):
    good, other = write(history([job()])), write(content, "stranger")
    with pytest.raises(InputError, match="stranger: this is no HTCondor job history"):
        ids_read(other, 3)
    with pytest.raises(InputError, match="stranger"):
        read_jobs(good, other)
    numbers, [warning] = ids_read(tmp_path)
    assert numbers == [1]
    assert warning.startswith(f"skipped {other}")


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("000 (007.000.000) 2026-03-01 12:00:00 Job submitted\n...\n", "event log.*condor_history"),
        ('{"Cluster": 7, "EventTypeNumber": 0}\n', "event log"),
        ("JobID|User|Elapsed|State\n7|ada|00:01:00|COMPLETED\n", "sacct.*sreport"),
        ('March\n[\n{\n  "JobStatus": 4}]\n', "other text above it"),
        (" ID     OWNER          SUBMITTED   RUN_TIME\n", "add -long"),
        ("03/01/26 12:00:00 ** condor_shadow STARTING UP\n", "ShadowLog.*condor-report hosts"),
    ],
)
def test_a_known_stranger_comes_with_advice(write, content, advice):
    with pytest.raises(InputError, match=f"input: this is no HTCondor job history, but .*{advice}"):
        ids_read(write(content), 2)


@pytest.mark.parametrize(("form", "closing"), [("json", "]"), ("xml", "</classads>")])
@pytest.mark.parametrize("processes", [1, 3, 200])
def test_an_export_cut_off_between_ads_is_noticed(write, form, closing, processes):
    text = FORMS[form](map(job, range(3))).rpartition(closing)[0]
    assert refused(write(text), "not closed", processes) == [0, 1, 2]


def test_long_output_cut_off_at_a_late_line_is_noticed(write):
    text = FORMS["long"](job(n, RequestCpus=8) for n in range(3))
    assert ids_read(write(text.rstrip() + "\n")) == ([0, 1, 2], [])
    assert refused(write(text.rpartition("RequestCpus")[0]), "seems to be cut off") == [0, 1, 2]


@pytest.mark.parametrize(
    ("start", "repeated", "cause"),
    [('{"A": ', "[", "nested"), ("<classads><c>", "<l>", "over 100,000 elements")],
)
def test_deep_nesting_is_refused(write, start, repeated, cause):
    with pytest.raises(InputError, match=cause):
        ids_read(write(start + repeated * 200_000 + "\n"))
