"""A run's inputs, from its record."""

from hopscale.errors import HopscaleError
from hopscale.graph.inputs import Input
from hopscale.store.run import StoredRun


def recorded_input(run: StoredRun, name: str) -> Input | None:
    """Where the run's "edges" or "features" were read. None if it had none."""
    where = run.record["inputs"].get(name)
    if where is None or not where.endswith(" DataFrame"):
        return where and where.replace("table ", "table:", where.startswith("table "))
    raise HopscaleError(f"{run.name} was fitted on {where}; give the {name} again")
