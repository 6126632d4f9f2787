import dataclasses
import random
import sys

import pypilot as pi

SCALE = int(sys.argv[2])


@dataclasses.dataclass
class Draw:
    value: float


def draw(tags):
    with open("computed", "a") as file:
        file.write("x")
    return Draw(SCALE * random.random())


with pi.Farm(journal="job.db", version=sys.argv[1]) as farm:
    draws = list(farm.map(draw, [{"a", "b", "c"}] * 99))
    draws.append(farm.submit(draw, {"c", "b", "a"}).result())
    assert all(type(one) is Draw for one in draws)
    assert len({one.value for one in draws}) == 100
    print(draws)
print("the end")
