"""A path that both Spark and `pyarrow.fs` understand.

Spark reads and writes the data; this side lists, moves and deletes.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

from hopscale.errors import HopscaleError

PathLike = str | os.PathLike[str]

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_GLOB = re.compile(r"[*?\[\]{}\\]")


@dataclass(frozen=True)
class Location:
    uri: str  # as Spark wants it
    system: fs.FileSystem
    path: str  # as `system` wants it

    @staticmethod
    def of(where: PathLike, *, follow_links: bool = True) -> "Location":
        """A path without a scheme is local, even where Spark's default file system is not."""
        text = re.sub(r"^file:/+|^dbfs:/+(?=Volumes/)", "/", os.fspath(where))
        if not text:
            raise HopscaleError("a path is empty; name a file or folder")
        if text.startswith("dbfs:/"):
            mounted = "/dbfs/" + text.removeprefix("dbfs:").strip("/")
            return Location(text.rstrip("/"), fs.LocalFileSystem(), mounted)
        if not _SCHEME.match(text):
            path = (os.path.realpath if follow_links else os.path.abspath)(os.path.expanduser(text))
            # Databricks resolves a Unity Catalog volume itself, and refuses it as a file: URI.
            volume = path.startswith("/Volumes/") and "DATABRICKS_RUNTIME_VERSION" in os.environ
            return Location(path if volume else f"file://{path}", fs.LocalFileSystem(), path)
        try:
            system, path = fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", text))
        except (pa.ArrowException, OSError) as error:
            reason = str(error).splitlines()[0]
            raise HopscaleError(f"can't open {text} ({reason}); check the address") from error
        return Location(text.rstrip("/"), system, path.rstrip("/"))

    def __str__(self) -> str:
        return self.uri.removeprefix("file://")

    def __truediv__(self, name: str) -> "Location":
        return self.suffixed(f"/{name}")

    def suffixed(self, suffix: str) -> "Location":
        return Location(self.uri + suffix, self.system, self.path + suffix)

    def without(self, suffix: str) -> "Location":
        return Location(self.uri.removesuffix(suffix), self.system, self.path.removesuffix(suffix))

    @property
    def pattern(self) -> str:
        """The URI for reading, where Spark would take `[`, `*` and the like as a glob."""
        return _GLOB.sub(r"\\\g<0>", self.uri)

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("file:")

    def exists(self) -> bool:
        return bool(self.system.get_file_info(self.path).type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.system.get_file_info(self.path).type == fs.FileType.Directory)

    def contains(self, other: "Location") -> bool:
        return f"{other.uri}/".startswith(f"{self.uri}/")

    def names(self) -> list[str]:
        listing = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in listing)

    def files(self) -> list[fs.FileInfo]:
        """This file, or every file below this folder."""
        found = [self.system.get_file_info(self.path)]
        if found[0].type == fs.FileType.Directory:
            found = self.system.get_file_info(fs.FileSelector(self.path, recursive=True))
        return [entry for entry in found if entry.type == fs.FileType.File]

    def create(self) -> None:
        try:
            self.system.create_dir(self.path)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else str(error).splitlines()[0]
            raise HopscaleError(f"can't create {self} ({reason}); choose another place") from error

    def read_text(self) -> str:
        with self.system.open_input_stream(self.path) as stream:
            return str(stream.read().decode())

    def write_text(self, text: str) -> None:
        with self.system.open_output_stream(self.path) as stream:
            stream.write(text.encode())

    def delete(self) -> None:
        # A cancelled task may be deleting its own files at the same moment.
        with suppress(OSError):
            self._delete()
        self._delete()

    def _delete(self) -> None:
        if self.is_folder():
            self.system.delete_dir(self.path)
        elif self.exists():
            self.system.delete_file(self.path)

    def move_to(self, target: "Location", last: str) -> None:
        """Rename a folder. An object store can't: there, files go one by one, `last` at the end."""
        if self.system.type_name in ("local", "hdfs"):
            self.system.move(self.path, target.path)
            return
        names = [entry.path.removeprefix(self.path) for entry in self.files()]
        for name in sorted(names, key=lambda name: name == f"/{last}"):
            self.system.create_dir((target.path + name).rpartition("/")[0])
            self.system.copy_file(self.path + name, target.path + name)
        (self / last).delete()
        self.delete()
