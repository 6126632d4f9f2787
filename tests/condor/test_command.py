import gzip
import json
import re
import shlex

import pytest

from tests import support
from tests.condor.made_up import FORMS, NOON, REAL_TOTAL, history, job, report

any_number_of_ranks = pytest.mark.parametrize("ranks", [None, 2, 5])


def printed(*arguments, **options):
    outcome = report(*arguments, **options)
    assert (outcome.status, outcome.stderr) == (0, "")
    return outcome.stdout


@any_number_of_ranks
def test_hosts(data, ranks):
    assert printed("hosts", data / "condor/shadow/ShadowLog.7.7.2", ranks=ranks) == (
        "GLIDE-INS\n"
        "    2 compute-10-#.local\n"
        "    1 compute-11-#.local\n"
        "    1 compute-2-#.nys1\n"
        "\n"
        "REGULAR\n"
        "    3 tux-#.cae.wisc.edu\n"
    )


@any_number_of_ranks
def test_usage(data, ranks):
    output = printed("usage", "--json", "--no-progress", data / "condor/history", ranks=ranks)
    assert json.loads(output) == {"total": REAL_TOTAL, "groups": {"alice": REAL_TOTAL}}


def test_usage_records_do_not_depend_on_the_ranks(write):
    path = write(history(map(job, range(30, 0, -1))))
    serial = printed("usage", "--ur", path)
    assert serial.count("<JobUsageRecord>") == 30
    assert printed("usage", "--ur", path, ranks=3) == serial


def test_nightly_runs(write, tmp_path):
    def days(*arguments, **options):
        output = printed(
            "usage", "--db", tmp_path / "db", "--by=day", "--csv", *arguments, **options
        )
        return [line.split(",")[:2] for line in output.splitlines()[1:-1]]

    # The last second of February, and the first and last of the next day, and one more.
    ends = [NOON - 43201, NOON - 43200, NOON + 43199, NOON + 43200]
    ads = [job(n, CompletionDate=end, QDate=1, JobCurrentStartDate=1) for n, end in enumerate(ends)]
    assert days(write(history(ads[:3])), "--until", "2026-02") == [["2026-02-28", "1"]]
    packed = write(gzip.compress(FORMS["xml"](ads[1:]).encode()))
    assert days(packed, ranks=2) == [["2026-02-28", "1"], ["2026-03-01", "2"], ["2026-03-02", "1"]]
    one_day = ("--since", "2026-03-01", "--until", "2026-03-01")
    assert days(*one_day, env={"TZ": "Asia/Tokyo"}) == [["2026-03-01", "2"]]


def test_a_workers_error_is_printed_once_and_stores_nothing(write, tmp_path):
    text = FORMS["jsonl"](map(job, range(9))) + "{]\n"
    outcome = report("usage", write(text), "--db", tmp_path / "db", ranks=3)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert outcome.stderr.count("input, line 10: the JSON is damaged") == 1
    assert "Traceback" not in outcome.stderr
    assert (tmp_path / "db").stat().st_size == 0


def test_a_log_that_comes_twice_counts_once(write, tmp_path):
    text = "".join(f"({n}.0) (2): Request to run on slot1@h <a> was ACCEPTED\n" for n in range(9))
    log, tail = write(text), write(gzip.compress(text[len(text) // 3 :].encode()), "tail.gz")
    outcome = report("hosts", "--json", tail, log, log.name, cwd=tmp_path, ranks=3)
    assert json.loads(outcome.stdout) == {"glideins": {}, "regular": {"h": 9}}
    assert f"{tail} shares 6 requests with {log}" in outcome.stderr


def test_attributes_left_out_of_an_export_are_named(write):
    ads = [job(1, RemoteWallClockTime=None, Owner="bob"), job(2, JobCurrentStartDate=None), job(3)]
    path = write(FORMS["json"](ads))
    outcome = report("usage", path)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert re.search("JobCurrentStartDate is missing for 1 job.*--allow-incomplete", outcome.stderr)
    outcome = report("usage", path, "--csv", "--allow-incomplete")
    assert outcome.status == 0
    assert "RemoteWallClockTime is missing for 1 job" in outcome.stderr
    seconds = [line.split(",")[4:7] for line in outcome.stdout.splitlines()[1:]]
    assert seconds == [["200", "200", "60"], ["", "", "60"], ["200", "200", "120"]]


def test_a_job_with_no_date_cannot_be_selected_by_date(write):
    path = write(history([job(JobStatus=3, CompletionDate=None, EnteredCurrentStatus=None)]))
    outcome = report("usage", path, "--ur", "--since", "2026-01")
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "1 job cannot be placed in or out of the period" in outcome.stderr


def test_the_encoding_can_be_named(write):
    path = write(history([job(Owner="Ян")]).encode("koi8-r"))
    output = printed("usage", "--json", "--encoding", "koi8-r", path, ranks=2)
    assert list(json.loads(output)["groups"]) == ["Ян"]


def test_letter_case_does_not_split_a_host(write):
    ads = history([job(1, LastRemoteHost="slot1@N1.org"), job(2, LastRemoteHost="slot1@n1.org")])
    outcome = report("usage", "--json", "--by", "host", write(ads))
    assert (json.loads(outcome.stdout)["groups"]["n1.org"]["jobs"], outcome.stderr) == (2, "")


def test_names_that_look_alike_draw_a_warning(write):
    outcome = report("usage", "--json", write(history([job(1), job(2, Owner="Ada ")])))
    assert list(json.loads(outcome.stdout)["groups"]) == ["Ada ", "ada"]
    assert "'Ada ' and 'ada' look alike" in outcome.stderr


def test_a_plot_beside_the_report(write, tmp_path):
    path = write(history([job(1, NumJobStarts=2), job(2, Owner="$bob^$")]))
    output = printed("usage", path, "--json", "--plot", tmp_path / "evictions.svg", ranks=2)
    assert json.loads(output)["groups"]["ada"]["eviction_rate"] == 0.5
    assert "$bob^$" in (tmp_path / "evictions.svg").read_text()


def test_a_closed_output_is_explained(write):
    path = write(history([job()]))
    outcome = support.run(["sh", "-c", 'condor-report usage "$0" >&-', path])
    assert outcome.status == 1
    assert outcome.stderr.endswith("could not be written: standard output is closed\n")


def test_a_missing_file_is_named(tmp_path):
    outcome = report("hosts", tmp_path / "absent", ranks=2)
    assert outcome.status == 1
    assert outcome.stderr.count("absent: no such file") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a history"),
        (["h", "--json", "--csv"], "Choose one"),
        (["h", "--plot", "evictions.gif"], "does not end in .png"),
        (["h", "--since", "01/02/2026"], "no date like"),
        (["h", "--since", "2026-03", "--until", "2026-02"], "later than"),
    ],
)
def test_bad_command_lines(arguments, message):
    outcome = report("usage", *arguments)
    assert outcome.status == 2
    assert message in outcome.stderr


def test_warnings_leave_a_piped_report_whole(write):
    ads = [job(1, Owner="müller"), job(2, Owner="müller", RemoteWallClockTime=-1)]
    with write(history(ads) + "Args").open() as file:
        outcome = report("usage", "--csv", "-", stdin=file, env={"PYTHONIOENCODING": "ascii"})
    assert outcome.status == 0
    assert outcome.stdout.splitlines()[1] == "müller,2,0,0,100,100,60,1,1,0,0,0"
    assert "standard input: the last record is cut off" in outcome.stderr
    assert "suspect job submit.example.org#2.0" in outcome.stderr


@pytest.mark.long
def test_the_manuals_examples(write, tmp_path):
    manual = (support.ROOT / "docs/condor-report.md").read_text()
    write("(1.0) (2): Request to run on slot1@h <a> was ACCEPTED\n", "log/condor/ShadowLog")
    write(history([job()]), "lib/condor/spool/history")
    write(history([job()]), "archive/history")
    examples = re.findall(r"^\$ (.*)", manual, re.MULTILINE)
    assert examples
    for example in examples:
        line = example.replace("/var/", "").replace("condor_history -long", "cat archive/history")
        outcome = support.run(["sh", "-c", line], cwd=tmp_path)
        assert (outcome.status, outcome.stderr) == (0, ""), shlex.quote(line)
        assert re.search(r"^TOTAL[ ,]+1\b|^    1 h$", outcome.stdout, re.MULTILINE)


@pytest.mark.long
@pytest.mark.parametrize("ranks", [None, 3])
def test_more_jobs_than_are_kept_in_memory(write, ranks):
    path = write(history(map(job, [*range(160_000), *range(10_000)])))
    figures = json.loads(printed("usage", "--json", "--no-progress", path, ranks=ranks))["total"]
    assert (figures["jobs"], figures["charged_seconds"]) == (160_000, 160_000 * 60)
