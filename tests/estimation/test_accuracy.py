"""The errors on real runs: their targets, and the figures that the docs give."""

import functools

import pytest

from pypilot_apps.steward.analysis.commands import evaluate
from pypilot_apps.steward.analysis.history import read_runs
from pypilot_apps.steward.analysis.replay import trained_on
from tests import support
from tests.estimation.samples import call_json


@pytest.fixture(scope="module")
def report(data):
    @functools.cache
    def report(workflow):
        return call_json(evaluate, *sorted(data.glob(f"workflows/{workflow.lower()}-*.json.gz")))

    return report


@pytest.mark.long
def test_montage_meets_its_targets(report):
    montage = report("Montage")
    assert (montage["runs"], montage["tasks"]) == (5, 3047)
    assert montage["unestimated"] == {"offline": 0, "online": 0}
    assert montage["online"]["runtime"] <= 35
    assert montage["online"]["written"] <= 9
    assert montage["online"]["memory"] <= 13


@pytest.mark.parametrize("workflow", ["Montage", "Epigenomics", "BLAST"])
def test_the_docs_give_the_measured_errors(report, workflow):
    def cell(errors):
        return " / ".join("-" if error is None else f"{error:.1f}" for error in errors.values())

    page = (support.ROOT / "docs/internals/estimator.md").read_text(encoding="utf-8")
    ours = report(workflow)
    for label, errors in [("baseline", ours["baseline"]), ("steward", ours)]:
        row = f"| {workflow} | {label} | {cell(errors['offline'])} | {cell(errors['online'])} |"
        assert row in page


@pytest.mark.parametrize(
    ("workflow", "lowest", "highest"),
    [("montage", 0.86, 1.14), ("epigenomics", 0.84, 1.69), ("blast", 0.97, 1.03)],
)
def test_a_whole_runs_work_is_estimated_as_the_docs_say(data, workflow, lowest, highest):
    runs = read_runs([str(path) for path in sorted(data.glob(f"workflows/{workflow}-*.json.gz"))])
    ratios = []
    for run in runs:
        estimator = trained_on([other for other in runs if other is not run])
        expected = sum(estimator.expected_seconds(kind, size) for kind, size, _ in run.records())
        ratios.append(expected / sum(usage.runtime for usage in run.usages))
    assert (min(ratios), max(ratios)) == pytest.approx((lowest, highest), abs=0.005)
