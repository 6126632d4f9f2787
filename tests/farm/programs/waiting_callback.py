from pathlib import Path

from checking import raised, until, wait_for

import pypilot as pi

with pi.Farm() as farm:
    errors = []
    first, second = farm.submit(wait_for, "go"), farm.submit(wait_for, "end")
    first.add_done_callback(lambda _: errors.append(raised(pi.PilotError, second.result)))
    Path("go").touch()
    until(lambda: errors)
    Path("end").touch()
assert "callback" in str(errors[0])
print("the end")
