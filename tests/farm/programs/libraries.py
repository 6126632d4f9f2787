"""Other libraries use every worker, and get the answers that they get without a pool."""

import os

import numpy as np
from checking import meet, raised

import pypilot as pi

MAIN = os.getpid()


def attended(library, value):
    """No task ends until every worker has begun one of this library's."""
    if os.getpid() != MAIN and library not in met:
        meet(library, WORKERS)
        met.add(library)
    return value


def with_dask(farm):
    import dask

    failing = [dask.delayed(divmod)(n, 0) for n in range(8)]
    raised(Exception, dask.compute, *failing, scheduler=farm or "sync")
    squares = [dask.delayed(attended)("dask", n * n) for n in range(20)]
    return dask.delayed(sum)(squares).compute(scheduler=farm or "sync")


def with_emcee(farm):
    import emcee

    np.random.seed(1)
    sampler = emcee.EnsembleSampler(16, 2, lambda x: attended("emcee", -x @ x), pool=farm)
    sampler.run_mcmc(np.random.randn(16, 2), 10)
    return sampler.get_chain().tolist()


class PlainPool:
    """dynesty's proposals depend on how many it makes at once, so its serial run needs a size."""

    map = map

    def __init__(self, size):
        self.size = size


def with_dynesty(farm):
    import dynesty

    sampler = dynesty.NestedSampler(
        lambda x: attended("dynesty", -x @ x),
        lambda cube: 6 * cube - 3,
        2,
        nlive=30,
        pool=farm or PlainPool(WORKERS),
        rstate=np.random.default_rng(1),
    )
    sampler.run_nested(maxiter=100, dlogz=0.5, print_progress=False)
    return sampler.results.logz.tolist()


def with_scipy(farm):
    from scipy.optimize import differential_evolution, rosen

    found = differential_evolution(
        lambda x: attended("scipy", rosen(x)),
        [(-2, 2)] * 2,
        maxiter=5,
        polish=False,
        rng=1,
        updating="deferred",
        workers=farm.map if farm else map,
    )
    return found.x.tolist()


def with_sklearn(farm):
    import joblib
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_score

    def score(model, x, y):
        return attended("sklearn", round(model.score(x, y), 9))

    x = np.random.default_rng(1).random((8000, 3))
    with joblib.parallel_config(backend="pypilot" if farm else "sequential"):
        raised(ZeroDivisionError, joblib.Parallel(), [joblib.delayed(divmod)(1, 0)] * 8)
        return cross_val_score(Ridge(), x, x.prod(axis=1), cv=8, scoring=score).tolist()


met = set()
# However many cores this machine has, MAIN now has fewer than there are workers.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
with pi.Farm(workers=3) as farm:
    WORKERS = farm.workers
    for use in with_dask, with_emcee, with_dynesty, with_scipy, with_sklearn:
        assert use(farm) == use(None), use.__name__
        name = use.__name__.removeprefix("with_")
        assert len([file for file in os.listdir() if file.startswith(name)]) == WORKERS == 3
assert "uses the open farm" in str(raised(pi.PilotError, with_sklearn, farm))
print("the end")
