"""The launchers under spark-submit, on a standalone cluster whose executors lack hopscale."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import hopscale
from reference import planted_example, vectors
from servers import ENVIRONMENT, SPARK_HOME, free_port, serving

JOBS = Path(__file__).parents[1] / "jobs"
OPTIONS = {"dimensions": 4, "svd_passes": 1}


@pytest.fixture(scope="module")
def submit(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    # The same libraries, without the file that points to the editable install.
    venv.create(bare := folder / "python")
    (site,) = bare.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = bare / "bin/python"
    assert subprocess.run([python, "-Ic", "import hopscale"], capture_output=True).returncode
    package = shutil.make_archive(folder / "hopscale", "zip", JOBS.parent / "lib", "hopscale")
    settings = {
        "pyspark.python": python,
        "pyspark.driver.python": sys.executable,
        "executorEnv.XDG_CACHE_HOME": folder,
        "ui.enabled": "false",
        "log.level": "WARN",
        "scheduler.minRegisteredResourcesRatio": 1,
        "cores.max": 2,
    }

    def submit(job, *arguments):
        command = [SPARK_HOME / "bin/spark-submit", "--master", master, "--py-files", package]
        command += [f"--conf=spark.{name}={value}" for name, value in settings.items()]
        command += [JOBS / f"{job}.py", *arguments, "--dimensions=4", "--svd-passes=1"]
        done = subprocess.run(command, env=ENVIRONMENT, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, [own for own in done.stdout.splitlines() if "hopscale:" in own]

    def daemon(name, port, *arguments):
        address = "--host", "127.0.0.1", "--port", port, "--webui-port", free_port()
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{name}"]
        return serving([*command, *address, *arguments], port, folder)

    master = f"spark://127.0.0.1:{port}"
    with ExitStack() as servers:
        servers.enter_context(daemon("master.Master", port))
        for worker in ("a", "b"):
            size = "--cores", 1, "--memory", "1g", "--work-dir", folder / worker
            servers.enter_context(daemon("worker.Worker", free_port(), *size, master))
        yield submit


@pytest.mark.parametrize(
    ("name", "job", "flags"),
    [
        ("embed", hopscale.AttributedEmbedding(**OPTIONS), []),
        ("phusion", hopscale.Phusion(**OPTIONS), []),
        ("ensemble", hopscale.Ensemble(members="walk/bin75", **OPTIONS), ["--members=walk/bin75"]),
        ("refresh", hopscale.Phusion(**OPTIONS), ["--job=phusion"]),
    ],
)
def test_a_launcher_gives_local_modes_result(spark, submit, tmp_path, name, job, flags):
    edges, out = planted_example(nodes=60).write(tmp_path)[0], tmp_path / "out"
    submit(name, f"--edges={edges}", f"--{'store' if name == 'refresh' else 'out'}={out}", *flags)
    found = hopscale.load(out)
    assert found.record["plan"]["parallelism"] == 2
    np.testing.assert_allclose(vectors(found.nodes), vectors(job.fit(edges).nodes), atol=2e-4)
