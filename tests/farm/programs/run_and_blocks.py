import os

import pypilot as pi

for power in (2, 3):
    farm = pi.Farm()
    total = farm.run(lambda farm: sum(farm.map(lambda x: x**power, range(4))))  # noqa: B023
    os.write(1, f"{farm.is_main} {total}\n".encode())
with pi.Farm():
    pass
with pi.Farm():
    print("entered")
