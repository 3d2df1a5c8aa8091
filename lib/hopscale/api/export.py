"""Writing a run's vectors as one file."""

from dataclasses import dataclass

from hopscale.api.job import Job
from hopscale.engine.locations import Location, PathLike
from hopscale.store.export import ExportOptions, export
from hopscale.store.output import require_new_file
from hopscale.store.run import Run


@dataclass(frozen=True, kw_only=True)
class Exporter(Job, ExportOptions):
    def require_new(self, to: PathLike, overwrite: bool) -> list[Location]:
        """The files that it will write."""
        files = self.files(Location.of(to))
        for file in files:
            require_new_file(file, overwrite)
        return files

    def write(self, run: Run, to: PathLike, overwrite: bool) -> None:
        file = self.require_new(to, overwrite)[0]
        table = run.table("features") if self.vectors == "features" else run.vectors
        with self._workspace(run.spark) as workspace:
            export(workspace, table, run.dimensions, file, self)
