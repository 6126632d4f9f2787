import resource

import pypilot as pi

with pi.Farm(journal="job.db") as farm:
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    print(type(farm.submit(bytes, 2**21).exception()).__name__)
