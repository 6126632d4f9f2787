import time
from pathlib import Path

import pypilot as pi
from pypilot.journal import JournalReader


def task(megabytes):
    b"x" * (megabytes * 2**20)
    began = time.process_time()
    while time.process_time() < began + 0.05:
        pass
    return megabytes or Path("mended").read_text()


with pi.Farm(journal="job.db", retries=1) as farm, JournalReader("job.db") as reader:
    assert farm.submit(task, 100).result() == 100
    assert "task(100)" in [done.input for done in reader.tasks(state="done")]
    print(farm.submit(task, 0).exception() is None)
print("the end")
