import sys

from progress_files import compute_until, mark, stays_unseen

import pypilot as pi

pilot = pi.configure()
size = int(sys.argv[1])


def early():
    out.read("%^b")
    mark("read")


def late():
    (stays_unseen if size >= 65536 else compute_until)("read")
    print(len(out.read("%^b")))


out = pilot.broadcaster(pi.MAIN, [pilot.process(early), pilot.process(late)])
with pilot.start():
    out.broadcast("%^b", bytes(size))
