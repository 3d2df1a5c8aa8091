"""A store of versions that stay in one vector space, for scheduled refreshes."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import Any

from hopscale.api.fitting import Embedder
from hopscale.api.job import Job, session_for
from hopscale.api.model import EmbeddingModel, load
from hopscale.engine.locations import Location, PathLike
from hopscale.engine.progress import log
from hopscale.errors import EmptyInput, HopscaleError, Rejected
from hopscale.graph.inputs import GraphInputs, Input
from hopscale.store.catalog import require_tables, sync_tables
from hopscale.store.erasure import commit_forgotten, rewrite_versions
from hopscale.store.gate import Gate
from hopscale.store.history import History, Version
from hopscale.store.ledger import Ledger
from hopscale.store.publishing import publish
from hopscale.store.run import StoredRun

# An unfinished job that began longer ago than this is taken for dead.
_LONGEST_JOB = timedelta(days=2)
_ENCODING_OPTIONS = "node_table", "bins", "categorical", "ignore_columns"


class Store:
    """
    >>> store = Store("out/friends")
    >>> store.refresh(AttributedEmbedding(), edges, features, table="ml.friend_vectors")
    >>> store.load().nodes.show()
    """

    def __init__(self, path: PathLike) -> None:
        self._path, self._ledger = path, Ledger(Location.of(path))

    @property
    def current(self) -> Version | None:
        return self._ledger.history().current

    @property
    def tables(self) -> list[str]:
        """The catalog tables that it keeps equal to the current version."""
        return self._ledger.history().tables if self._ledger.exists else []

    def versions(self) -> list[Version]:
        """Those kept, oldest first, rejected ones too."""
        return list(self._ledger.history().versions.values())

    def load(self, version: str | None = None, *, as_of: Any = None) -> EmbeddingModel:
        return load(self._path, version=version, as_of=as_of)

    def check(self, job: Embedder, inputs: list[Input | None]) -> int:
        """Refuse what needs no Spark to refuse, and give the input files' size in bytes."""
        self._ledger.require_creatable()
        try:
            return job.check(inputs)
        except EmptyInput as error:
            raise _empty(error) from None

    def refresh(
        self,
        job: Embedder,
        edges: Input,
        features: Input | None = None,
        *,
        gate: Gate | None = None,
        table: str | None = None,
    ) -> Version:
        """Fit, align to the current version, check and publish. Raises `Rejected` if a check fails.

        The job's `run_id` names the version. If that is already published, nothing is fitted.
        """
        graph = job.graph_of(edges, features)
        self.check(job, graph.given)
        ledger = self._ledger
        ledger.create()
        spark = session_for(*graph.given, catalog=bool(table or self.tables))
        require_tables(spark, ledger, table)
        if job.run_id and (history := ledger.history()).was_published(job.run_id):
            log.warning("version %s is already published, so nothing is fitted", job.run_id)
            version = history.named(job.run_id, ledger.folder)
        else:
            version = self._add(job, graph, gate or Gate())
        if not version.published:
            raise _rejection(version, gate or Gate())
        if table and table not in self.tables:
            ledger.commit("attach", table=table)
        sync_tables(spark, ledger)
        rewrite_versions(spark, ledger)
        return version

    def rollback(self, version: str | None = None) -> Version:
        """Make an earlier version current: by default the one that the current one replaced."""
        history, where = self._ledger.history(), self._ledger.folder
        name = version or (history.current and history.current.parent)
        if not name:
            raise HopscaleError(f"{where} has no earlier version to roll back to")
        if not history.named(name, where).published:
            raise HopscaleError(f"version {name} was rejected; use promote to publish it")
        return self._restore(history.named(name, where))

    def promote(self, version: str) -> Version:
        """Publish a version that the gate rejected."""
        found = self._ledger.history().named(version, self._ledger.folder)
        if "finite" in found.failed:
            raise Rejected(f"version {version} can never be published: {found.failed['finite']}")
        return self._restore(found)

    def prune(self, keep: int) -> list[str]:
        """Delete all but the current version and the `keep` latest published ones; name those."""
        if keep < 1:
            raise HopscaleError(f"keep must be at least 1, not {keep}")

        def unwanted(history: History) -> list[Version]:
            versions = list(history.versions.values())
            published = [at for at, version in enumerate(versions) if version.published]
            older = versions[: min(published[-keep:], default=0)]
            return [version for version in older if version != history.current]

        return self._ledger.remove(unwanted, _LONGEST_JOB)

    def detach(self, table: str) -> None:
        """Stop publishing to a table. The table itself stays as it is."""
        if table not in self.tables:
            raise HopscaleError(f"the store does not publish to {table}, only to {self.tables}")
        self._ledger.commit("detach", table=table)

    def forget(self, ids: Input, **options: Any) -> int:
        """Erase a list, file or table of ids for good. Gives how many the current version had."""
        ledger, job = self._ledger, Job(**options)
        ledger.history()
        spark = session_for(ids, catalog=bool(self.tables))
        require_tables(spark, ledger)
        with ledger.attempt() as attempt, job._workspace(spark, attempt.work / "ids") as workspace:
            listed, found = job._ids(workspace, ids), 0
            if self.current:
                vectors = self.load().vectors
                found = vectors.join(
                    listed, vectors["id"].cast("string") == listed["id"], "semi"
                ).count()
            commit_forgotten(ledger, attempt.name, listed)
        sync_tables(spark, ledger)
        rewrite_versions(spark, ledger)
        # What unfinished jobs have written may hold the ids too.
        ledger.remove(lambda _: [], timedelta(0))
        return found

    def _add(self, job: Embedder, graph: GraphInputs, gate: Gate) -> Version:
        with self._ledger.attempt() as attempt:
            name = job.run_id or attempt.name
            # Two attempts with one run id may be alive at once, so they share no work folder.
            job, out = replace(job, run_id=None), attempt.work / "fit"
            try:
                fitted = job.fit_graph(graph, out.uri, False, self._encoded_like(job))
            except EmptyInput as error:
                raise _empty(error) from None
            with job._workspace(fitted.spark, out) as workspace:
                version = publish(workspace, self._ledger, attempt, fitted, name, gate)
        if count := version.changes["forgotten_left_out"]:
            log.warning("%s forgotten ids are still in the input, and were left out", f"{count:,}")
        return version

    def _encoded_like(self, job: Job) -> StoredRun | None:
        """The current version, unless the job asks for another encoding."""
        history = self._ledger.history()
        if history.current is None:
            return None
        run = self._ledger.stored(history, history.current)
        saved = Job(**run.record["inputs"]["options"])
        same = all(getattr(job, name) == getattr(saved, name) for name in _ENCODING_OPTIONS)
        return run if same else None

    def _restore(self, version: Version) -> Version:
        ledger = self._ledger
        spark = session_for(catalog=True) if self.tables else None
        if spark:
            require_tables(spark, ledger)
        history = ledger.commit("restore", name=version.name)
        if spark:
            sync_tables(spark, ledger)
        if version.folder in history.claimed:
            log.warning("a prune that is under way may yet remove version %s", version.name)
        return history.named(version.name, ledger.folder)


def _empty(error: EmptyInput) -> Rejected:
    return Rejected(f"nothing was published (input check): {error}")


def _rejection(version: Version, gate: Gate) -> Rejected:
    failed = {check: why for check, why in version.failed.items() if check not in gate.accept}
    reasons = "; ".join(f"{check} check: {why}" for check, why in failed.items())
    remedy = f"if that is expected, promote version {version.name}, or refresh with --accept"
    return Rejected(
        f"nothing was published ({reasons}); "
        + ("check the input" if "finite" in failed else remedy)
    )
