import json
import textwrap

import pytest

from pypilot.journal import JournalReader
from pypilot.pool import Workers
from pypilot_apps.steward import cleaning, running
from pypilot_apps.steward.execution import CommandRunner
from pypilot_apps.steward.options import Options
from pypilot_apps.steward.plan import load_plan
from pypilot_apps.steward.status import read_status
from tests import support

STEWARD = support.BIN / "steward"
PROGRAMS = support.ROOT / "tests/steward/programs"


def task(name, words, rest=""):
    return f'[[task]]\nname = "{name}"\ncommand = {json.dumps(words, ensure_ascii=False)}\n{rest}\n'


def script(name, text, rest=""):
    return task(name, ["sh", "-c", text], rest)


class Folder:
    """A campaign's folder. Commands are run from the one above, as paths must not care."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.plan = path / "plan.toml"
        self.command = [STEWARD, "run", f"{path.name}/plan.toml"]

    def __truediv__(self, name):
        return self.path / name

    def write(self, plan):
        self.plan.write_text(textwrap.dedent(plan).lstrip(), encoding="utf-8")
        return self

    def start(self, *words, **options):
        return support.start([*self.command, *words], cwd=self.path.parent, **options)

    def run(self, *words, status=0, **options):
        outcome = support.finish(self.start(*words, **options))
        assert outcome.status == status, outcome.stderr
        assert "Traceback" not in outcome.stderr
        return outcome

    def run_here(self, *, status=0, jobs=1, **options):
        """Run in this process, which is quicker, and return the keys of the tasks tried."""
        before = len(self.attempts())
        code = running.run(Workers(None, CommandRunner, jobs), self.plan, Options(**options))
        assert code == status
        return sorted(attempt.key for attempt in self.attempts()[before:])

    def clean(self, *, dry_run=False, keep=False):
        return list(cleaning.clean(self.plan, dry_run=dry_run, keep=keep))

    def add(self, files):
        for name, text in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_text(text)
        return self

    def outcomes(self, name):
        return [attempt.outcome for attempt in self.attempts() if attempt.name == name]

    def status(self):
        return json.loads(read_status(load_plan(self.plan)).json())

    def attempts(self):
        if not (self / "plan.db").exists():
            return []
        with JournalReader(self / "plan.db") as reader:
            return list(reader.attempts())

    def rerun(self, **options):
        """Run again, and return the keys of the tasks that were tried."""
        before = len(self.attempts())
        self.run(**options)
        return sorted(attempt.key for attempt in self.attempts()[before:])

    def files(self):
        paths = [p for p in self.path.rglob("*") if p.is_file() and not p.name.startswith("plan.")]
        return {str(path.relative_to(self.path)): path.read_text() for path in paths}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "campaign")
