from tests.core.on_ranks.conftest import buffered, on_any_hosts, pilot  # noqa: F401
