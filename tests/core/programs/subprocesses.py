import multiprocessing
import os
import subprocess
import sys
import time
import warnings

import pypilot as pi

pilot = pi.configure()
warnings.simplefilter("ignore", DeprecationWarning)
child = [sys.executable, "-c", "import pypilot as pi; p = pi.configure(); p.run(print, p.size)"]
with pilot.start():
    subprocess.run(child, check=True)
    subprocess.run(child, check=True, close_fds=False)
    subprocess.run(["mpiexec", "-n", "2", *child], check=True)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(os.getpid)
        pool.apply_async(time.sleep, [30])
