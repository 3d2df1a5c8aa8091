"""The files that a path names: one file, a folder or a glob."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from hopscale.engine.locations import Location, PathLike
from hopscale.errors import EmptyInput, HopscaleError

_READ_BY_SPARK = r"\.(gz|bz2)$"
_OTHER_ARCHIVES = {"zip", "xz", "zst", "7z", "tar", "tgz"}


@dataclass(frozen=True)
class FileSet:
    where: str
    roots: list[Location]
    sizes: dict[str, int]  # of the files that Spark would read

    @staticmethod
    def at(path: PathLike) -> "FileSet":
        # The name decides the format, and a link's target may have another.
        location = Location.of(path, follow_links=False)
        roots = [location] if location.exists() else _matches(location)
        if not roots:
            raise HopscaleError(
                f"{location} does not exist; check the path, or write table:NAME for a table"
            )
        sizes = {
            entry.path: entry.size
            for root in roots
            for entry in root.files()
            if not re.search(r"/[._]", entry.path.removeprefix(root.path) or f"/{entry.base_name}")
        }
        if not sizes:
            raise EmptyInput(
                f"{location} has no data files; rename any that start with . or _, "
                "which Spark skips"
            )
        files = FileSet(str(location), roots, sizes)
        for archive in files.suffixes & _OTHER_ARCHIVES:
            raise HopscaleError(
                f"{location} is a .{archive} archive; unpack it, or use .gz or .bz2"
            )
        return files

    @property
    def patterns(self) -> list[str]:
        return [root.pattern for root in self.roots]

    @property
    def suffixes(self) -> set[str]:
        return {suffix_of(name) for name in self.sizes}


def suffix_of(name: str) -> str:
    return re.sub(_READ_BY_SPARK, "", name.lower()).rpartition(".")[2]


def _matches(glob: Location) -> list[Location]:
    found = re.search(r"/[^/]*[*?\[].*", glob.path)
    if not found:
        return []
    level = [glob.without(found[0])]
    for pattern in found[0].strip("/").split("/"):
        level = [
            folder / name
            for folder in level
            if folder.is_folder()
            for name in folder.names()
            if fnmatchcase(name, pattern) and not name.startswith((".", "_"))
        ]
    return level
