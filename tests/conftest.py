import os
import secrets
from collections import Counter

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from hopscale.engine.launch import start_session
from hopscale.engine.locations import Location
from hopscale.engine.resources import Budget
from hopscale.engine.session import given_session
from hopscale.engine.workspace import open_workspace

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
# The tests' processes share the cores, and BLAS's idle threads would spin on them.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
threadpool_limits(1)


def pytest_collection_modifyitems(items):
    """The longest files first, so that no worker is left alone with one at the end."""
    longest = "test_deployments.py", "test_launchers.py"
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path.name not in longest, -sizes[item.path]))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """Local mode, or the Spark Connect server in SPARK_REMOTE with caching refused."""
    if "SPARK_REMOTE" not in os.environ:
        warehouse = {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse"))}
        return start_session("local[2]", warehouse)
    session = given_session()
    for name in ("cache", "persist", "checkpoint", "localCheckpoint"):
        setattr(
            type(session.range(1)), name, lambda *_, **__: pytest.fail("serverless can't cache")
        )
    return session


@pytest.fixture
def workspace(spark, tmp_path):
    folder, budget = Location.of(tmp_path / "work"), Budget(64 << 20, 2)
    with open_workspace(spark, folder, budget, keep_on_failure=False) as opened:
        yield opened


@pytest.fixture
def lake(spark, tmp_path):
    """The default file system, whose /data is `tmp_path`."""
    name = f"lake{secrets.token_hex(4)}"  # Hadoop keeps a file system once it has opened it.
    settings = {
        "fs.defaultFS": f"viewfs://{name}/",
        f"fs.viewfs.mounttable.{name}.link./data": tmp_path.as_uri(),
    }
    for setting in settings.items():
        spark.conf.set(*setting)
    yield f"viewfs://{name}"
    for setting in settings:
        spark.conf.unset(setting)
