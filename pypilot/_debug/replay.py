from pypilot._debug.program import Program
from pypilot._debug.settings import Settings


def replay(settings: Settings, program: Program) -> int:
    return 1
