import os
import sys
import time

from progress_files import mark

import pypilot as pi

pilot = pi.configure()
pilot.process(lambda: (time.sleep(0.2), mark("worked"), sys.exit(0)))
with pilot.start():
    pass
print(os.path.exists("worked"))
try:
    pi.configure()
except pi.PilotError as error:
    print("use run()" in str(error))
