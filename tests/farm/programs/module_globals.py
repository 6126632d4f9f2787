"""Tasks see the user's modules as MAIN had them at the call: module_globals.py OPTIONS"""

import json
import sys
from pathlib import Path

import library
from checking import wait_for

library.SCALE = 2  # before pypilot could have looked

import pypilot as pi  # noqa: E402

OPTIONS = json.loads(sys.argv[1])
CHANGES = [
    lambda: None,
    lambda: library.configure(3),
    lambda: library.OPTIONS.update(gain=5),
    lambda: setattr(library.Model, "rate", 7),
    lambda: setattr(library.MODEL, "size", 11),
    lambda: setattr(library, "shape", abs),
    lambda: setattr(library, "shape", lambda x: x * 13),
    lambda: setattr(library.scaled, "__defaults__", (17,)),
    lambda: library.configure(1),
]


def imports_late(x):
    from library import scaled

    return wait_for("go") or scaled(x)


with pi.Farm(**OPTIONS) as farm:
    futures, expected = [], []
    for change in CHANGES:
        change()
        futures += farm.submit(imports_late, -1), farm.submit(library.scaled, -1)
        expected += [library.scaled(-1)] * 2
    Path("go").touch()
    results = [future.result() for future in futures]
    assert results == expected and len(set(expected)) == len(CHANGES), (results, expected)
    for steps in 1, 2, 3:
        if steps > 1:
            settings = library.get_settings()
            settings.steps = steps
        assert farm.submit(lambda: library.get_settings().steps).result() == steps
    library.ADDED = "added"
    assert farm.submit(lambda: library.ADDED).result() == "added"
    del library.ADDED
    assert "no attribute" in str(farm.submit(lambda: library.ADDED).exception())
    assert farm.submit(library.is_unset).result() is True
    assert farm.submit(library.own_things).result() == (True, (7,))
    assert farm.submit(lambda: library.STORE.limit).result() == 1
    library.STORE.limit = 2
    error = farm.submit(lambda: library.STORE.limit).exception()
    assert "has changed library.STORE, which cannot be sent" in str(error)

with pi.Farm(initializer=library.start, **OPTIONS) as farm:
    library.STATE, library._TABLE["by"] = "MAIN's", "MAIN"
    assert farm.submit(library.reader()).result() == ("started", "the initializer")
print("the end")
