"""Prints pypilot's public interface as JSON: interface.py NAME=MODULE:FUNCTION...

Each key names one thing that a program can rely on. The arguments are the commands' entry points.
"""

import contextlib
import importlib
import inspect
import json
import pkgutil
import sys

import click

import pypilot as pi

# A Pilot makes these, so their constructors are no part of the interface.
_MADE = ("Pilot", "Process", "Channel", "Bundle", "TypedChannel", "Queue")
MADE_BY_PILOT = tuple(getattr(pi, name) for name in _MADE if name in pi.__all__)
PROTOCOLS = ("__enter__", "__exit__", "__getitem__", "__iter__", "__len__")

names, signatures, commands = {}, {}, {}


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def plain(value):
    """A sentinel's text would hold its private class and its address."""
    simple = value is None or type(value) in (bool, int, float, str, bytes, tuple)
    return repr(value) if simple else "an object"


def add_signature(path, function):
    signatures[path] = [
        {
            "name": "*" if "VAR" in parameter.kind.name else parameter.name,
            "kind": parameter.kind.name,
            "default": None if parameter.default is parameter.empty else plain(parameter.default),
        }
        for parameter in inspect.signature(function).parameters.values()
    ]


def add_class(path, cls):
    for base in cls.__mro__[1:]:
        if base.__name__ in pi.__all__ or not base.__module__.startswith("pypilot"):
            names[f"{path} is a {base.__name__}"] = True
    if not issubclass(cls, (*MADE_BY_PILOT, Exception)):
        add_signature(path, cls)
    for name in [*public(cls), *(name for name in PROTOCOLS if hasattr(cls, name))]:
        names[f"{path}.{name}"] = True
        member = getattr(cls, name)
        if name not in PROTOCOLS and callable(member):
            with contextlib.suppress(ValueError):  # Inherited from a built-in class.
                add_signature(f"{path}.{name}", member)


def add_module(module):
    for name in getattr(module, "__all__", None) or public(module):
        path, value = f"{module.__name__}.{name}", getattr(module, name)
        names[path] = value if isinstance(value, int) else True
        if isinstance(value, type):
            add_class(path, value)
        elif callable(value):
            add_signature(path, value)


def add_attributes(thing):
    names.update({f"a {type(thing).__name__}'s {name}": True for name in public(thing)})


def add_command(path, command):
    context = click.Context(command)
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    commands[path] = {
        "arguments": [{"count": p.nargs, "required": p.required} for p in arguments],
        "options": {
            flag: {
                "takes a value": not option.is_flag,
                "repeats": option.multiple,
                "required": option.required,
                "default": plain(option.to_info_dict()["default"]),
                "choices": list(getattr(option.type, "choices", ())),
            }
            for option in command.params
            if isinstance(option, click.Option)
            for flag in [*option.opts, *option.secondary_opts]
        },
    }
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            add_command(f"{path} {name}", command.get_command(context, name))


def add_program(name, entry_point):
    def describe(command, *args, **kwargs):
        add_command(name, command)
        sys.exit()

    click.Command.main = describe
    with contextlib.suppress(SystemExit):
        pkgutil.resolve_name(entry_point)()


add_module(pi)
add_signature("pypilot.load_ipython_extension", pi.load_ipython_extension)
for found in pkgutil.iter_modules(pi.__path__):
    if not found.name.startswith("_"):
        add_module(importlib.import_module(f"pypilot.{found.name}"))

farm = pi.Farm()
add_attributes(farm)
add_attributes(farm.run(lambda farm: farm.submit(int, "x").exception()))

programs, sys.argv[1:] = sys.argv[1:], []
for program in programs:
    add_program(*program.split("="))
print(json.dumps({"names": names, "signatures": signatures, "commands": commands}))
