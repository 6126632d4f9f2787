"""A notice is in MAIN's mailbox as each call begins. It prints the call that the notice finds."""

import mpi4py
from progress_files import compute_until, mark

import pypilot as pi

# A helper thread would take the notice before the call.
mpi4py.rc.thread_level = "single"


def ask(step):
    compute_until(f"{step} ready")
    node.notify(0, step)
    mark(f"{step} asked")
    compute_until(f"{step} answered")


def answer(sender, step):
    print(node.current_wait.site[0] if node.current_wait else "computing")
    mark(f"{step} answered")


def be_asked(step):
    mark(f"{step} ready")
    compute_until(f"{step} asked")


def asker():
    ask("first")
    channel.write("%d", 1)
    ask("second")
    team.barrier()


pilot = pi.configure()
node = pilot._context.node
node.listeners[str] = answer
other = pilot.process(asker)
channel = pilot.channel(other, pi.MAIN)
team = pilot.team([pi.MAIN, other])
with pilot.start():
    be_asked("first")
    channel.read("%d")
    be_asked("second")
    team.barrier()
