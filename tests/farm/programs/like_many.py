import decimal

import pypilot as pi


def lead(farm):
    assert len(str(farm.submit(lambda: 1 / decimal.Decimal(3)).result())) == 52
    assert "only the program on MAIN" in str(farm.submit(nested).exception(30))
    error = farm.submit(lambda: (x for x in [])).exception()
    assert "cannot pickle 'generator'" in error.traceback and "_farm" not in error.traceback


def nested():
    return pool.submit(int).result()


decimal.getcontext().prec = 50
pool = pi.Farm()
pool.run(lead)
print("the end")
