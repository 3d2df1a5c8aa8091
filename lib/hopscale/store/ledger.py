"""A store on storage: its commits, and the folders that they name.

Nothing relies on a rename or a lock. A folder is written whole under a new name before any commit
names it, and a commit that was cut short is not valid JSON, so it doesn't count.
"""

import json
import re
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from hopscale.engine.locations import Location
from hopscale.errors import HopscaleError
from hopscale.store.history import Commit, History, Version
from hopscale.store.record import RECORD, read_record, require_readable
from hopscale.store.run import StoredRun

MARKER = "hopscale-store"
STORE_FORMAT_VERSION = 1

_STAMP = "%Y%m%dT%H%M%S"
_OWN_NAME = re.compile(r"(\d{8}T\d{6}-[0-9a-f]{8})(\.(partial|replaced)-[0-9a-f]{8})?")
_COMMIT_NAME = re.compile(r"(\d{8})-[0-9a-f]{16}\.json")


@dataclass(frozen=True)
class Attempt:
    """One writer's own places in the store."""

    name: str
    run: Location
    work: Location


@dataclass(frozen=True)
class Ledger:
    folder: Location

    @property
    def exists(self) -> bool:
        return (self.folder / MARKER).exists()

    def require_creatable(self) -> None:
        # Listed first: another first refresh writes the marker before anything else.
        taken = self.folder.names() if self.folder.is_folder() else self.folder.exists()
        if taken and not self.exists:
            raise HopscaleError(f"{self.folder} exists and is not a store; name a new folder")

    def create(self) -> None:
        self.require_creatable()
        self.folder.create()
        (self.folder / MARKER).write_text("")
        (self.folder / "commits").create()

    def history(self) -> History:
        if not self.exists:
            raise HopscaleError(f"{self.folder} is not a store; `hopscale refresh` creates one")
        with ThreadPoolExecutor(16) as pool:  # An object store answers slowly, but many at once.
            commits = list(pool.map(self._read, self._commit_names()))
        return History.of([commit for commit in commits if commit])

    def commit(self, action: str, **details: Any) -> History:
        """Add a commit, and give the history that includes it."""
        last = max((int(name[:8]) for name in self._commit_names()), default=0)
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        commit = {"format_version": STORE_FORMAT_VERSION, "action": action, "time": time, **details}
        name = f"{last + 1:08}-{secrets.token_hex(8)}.json"
        (self.folder / "commits" / name).write_text(json.dumps(commit) + "\n")
        return self.history()

    def commit_folder(self, attempt: Attempt, action: str, **details: Any) -> History:
        history = self.commit(action, **details)
        if attempt.name in history.claimed | history.removed:
            raise self._taken()
        return history

    def stored(self, history: History, version: Version) -> StoredRun:
        folder = self.folder / "runs" / version.folder
        hidden = self.lists(history.pending(version))
        return StoredRun(folder, read_record(folder), hidden, version, self.folder)

    def lists(self, names: list[str]) -> list[Location]:
        return [self.folder / "forgotten" / name for name in names]

    @contextmanager
    def attempt(self) -> Iterator[Attempt]:
        """Afterwards, the run folder stays only if a commit names it."""
        name = f"{datetime.now(UTC):{_STAMP}}-{secrets.token_hex(4)}"
        attempt = Attempt(name, self.folder / "runs" / name, self.folder / "work" / name)
        try:
            yield attempt
        except Exception as error:
            if name in self.history().removed:
                raise self._taken() from error
            raise
        finally:
            attempt.work.delete()
            history = self.history()
            if name not in history.folders_of(history.versions.values()):
                _delete_run(attempt.run)

    def remove(
        self, unwanted: Callable[[History], list[Version]], unfinished_for: timedelta
    ) -> list[str]:
        """Delete the `unwanted` versions, replaced copies, and what unfinished jobs left long ago.

        A writer commits and then looks for a claim; this claims and then looks for a commit. So
        one of the two always sees the other.
        """
        entries = [
            (self.folder / place / name, own[1])
            for place in ("runs", "work")
            for name in (self.folder / place).names()
            if (own := _OWN_NAME.fullmatch(name))
        ]
        cutoff = f"{datetime.now(UTC) - unfinished_for:{_STAMP}}-g"

        def free(history: History) -> tuple[set[str], list[Version]]:
            going = unwanted(history)
            kept = history.folders_of(v for v in history.versions.values() if v not in going)
            old = {name for _, name in entries if name <= cutoff or name in history.named_folders}
            return old - kept, going

        if not (claimed := free(self.history())[0]):
            return []
        claim = secrets.token_hex(8)
        folders, going = free(self.commit("claim", claim=claim, folders=sorted(claimed)))
        folders &= claimed
        pruned = [version.name for version in going if version.folder in folders]
        self.commit("remove", claim=claim, folders=sorted(folders), pruned=pruned)
        for location, name in entries:
            if name in folders:
                _delete_run(location)
        return pruned

    def _taken(self) -> HopscaleError:
        return HopscaleError(f"a prune or forget took this job's folder in {self.folder}; rerun it")

    def _commit_names(self) -> list[str]:
        return list(filter(_COMMIT_NAME.fullmatch, (self.folder / "commits").names()))

    def _read(self, name: str) -> Commit | None:
        with suppress(json.JSONDecodeError):
            commit: Commit = json.loads((self.folder / "commits" / name).read_text())
            require_readable(self.folder, commit["format_version"], STORE_FORMAT_VERSION)
            return commit
        return None


def _delete_run(folder: Location) -> None:
    (folder / RECORD).delete()  # First, so that no reader takes the rest for whole.
    folder.delete()
