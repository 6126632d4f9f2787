import signal
import threading
import time

from checking import until

import pypilot as pi


def interrupt():
    time.sleep(0.1)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


with pi.Farm(journal="job.db") as farm:
    farm.submit(abs, -1).result()
    until(farm.submit(time.sleep, 600).running)
    stopped = farm.submit(time.sleep, 600)
    stopped.add_done_callback(lambda _: (time.sleep(0.1), print("stopped in order")))
    threading.Thread(target=interrupt).start()
