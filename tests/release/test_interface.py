"""A program written against the release's names, parameters and flags keeps working."""

import json

import pytest

from tests.first_release.conftest import PROGRAMS

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
NAMED = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


@pytest.fixture(scope="module")
def interfaces(first_release, head):
    def interface(version):
        commands = [f"{name}={entry}" for name, entry in version.entry_points.items()]
        return json.loads(version.python(PROGRAMS / "interface.py", *commands).stdout)

    return interface(first_release), interface(head)


def broken_calls(old, new):
    """Say which calls that fit the parameters `old` would fail or change meaning with `new`."""
    positional = [p for p in new if p["kind"] in POSITIONAL]
    named = {p["name"]: p for p in new if p["kind"] in NAMED}
    matched = []
    for position, was in enumerate(old):
        if was["kind"] in POSITIONAL:
            found = positional[position] if position < len(positional) else None
            if was["kind"] in NAMED and found is not named.get(was["name"]):
                found = None
        elif was["kind"] in NAMED:
            found = named.get(was["name"])
        elif was["kind"] == "VAR_POSITIONAL" and len(positional) != position:
            found = None
        else:
            found = next((p for p in new if p["kind"] == was["kind"]), None)
        matched.append(found)
        if found is None:
            yield f"{was['name']} is gone or has moved"
        elif was["default"] not in (None, found["default"]):
            yield f"the default of {was['name']} was {was['default']}"
    for added in new:
        if added not in matched and added["default"] is None and added["name"] != "*":
            yield f"{added['name']} is required"


def test_every_name_and_constant_is_kept(interfaces):
    old, new = (interface["names"] for interface in interfaces)
    assert {"pypilot.Selector.try_select", "pypilot.classic.PI_DEADLOCK"} <= old.keys()
    assert {name: new.get(name) for name in old} == old


def test_every_call_means_the_same(interfaces):
    old, new = (interface["signatures"] for interface in interfaces)
    assert {"pypilot.Farm", "pypilot.Channel.read"} <= old.keys() <= new.keys()
    assert [f"{name}: {why}" for name in old for why in broken_calls(old[name], new[name])] == []


def test_every_command_and_flag_is_kept(interfaces):
    old, new = (interface["commands"] for interface in interfaces)
    assert {"pypilot run", "bang", "gtrace", "condor-report usage", "steward run"} <= old.keys()
    for name, was in old.items():
        arguments, options = new[name]["arguments"], new[name]["options"]
        assert len(arguments) >= len(was["arguments"]), name
        for position, argument in enumerate(arguments):
            before = (was["arguments"][position:] or [argument | {"required": False}])[0]
            assert argument["count"] in (before["count"], -1), name
            assert argument["required"] <= before["required"], name
        for flag, before in was["options"].items():
            option, where = options[flag], f"{name} {flag}"
            assert option["takes a value"] == before["takes a value"], where
            assert option["repeats"] >= before["repeats"], where
            assert before["required"] or option["default"] == before["default"], where
            assert not option["choices"] or {*before["choices"]} <= {*option["choices"]}, where
        for flag, option in options.items():
            assert not option["required"] or was["options"][flag]["required"], f"{name} {flag}"


def test_the_pi_options_are_kept(head, tmp_path):
    program = "import sys, pypilot; pypilot.configure().run(print, sys.argv[1:])"
    words = ["-picheck=3", "mine", "-pisvc=cdjsmt", "-pilog=named"]
    outcome = head.python("-c", program, *words, cwd=tmp_path)
    assert (outcome.stdout, outcome.stderr) == ("['mine']\n", "")
    assert {path.name for path in tmp_path.iterdir()} == {"named.log", "named.trace"}
