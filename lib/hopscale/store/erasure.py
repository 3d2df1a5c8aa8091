"""Taking forgotten ids out of a store's files.

Readers leave the ids out from the moment that their list is committed. So a rewrite that is cut
short shows nothing, and whichever command comes next finishes it.
"""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

from hopscale.engine.progress import log
from hopscale.store.ledger import Ledger
from hopscale.store.output import write_table
from hopscale.store.run import id_digest

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

NEVER = timedelta(days=36_500)


def commit_forgotten(ledger: Ledger, name: str, ids: DataFrame) -> None:
    (folder,) = ledger.lists([name])
    write_table(ids.select(id_digest(ids["id"]).alias("digest")).coalesce(1), folder)
    ledger.commit("forget", list=name)


def rewrite_versions(spark: SparkSession, ledger: Ledger) -> None:
    """Replace each version that still holds forgotten ids. One at a time, to need little room."""
    while True:
        history = ledger.history()
        version = next(filter(history.pending, reversed(history.versions.values())), None)
        if version is None:
            return
        log.info("rewriting version %s", version.name)
        with ledger.attempt() as attempt:
            ledger.stored(history, version).opened(spark).copy_to(attempt.run, {})
            copy = {"folder": attempt.name, "forgotten": history.forgotten}
            ledger.commit_folder(attempt, "rewrite", replaces=version.folder, **copy)
        ledger.remove(lambda _: [], NEVER)
