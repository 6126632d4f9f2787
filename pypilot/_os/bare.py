"""Runs a module's `main` in a bare Python, without the site's packages or pypilot's public face."""

import os
import sys


def bare_command(module: str) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, module]


if __name__ == "__main__":
    package = sys.modules["pypilot"] = type(sys)("pypilot")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    __import__(sys.argv[1], fromlist=["main"]).main(sys.argv[2:])
