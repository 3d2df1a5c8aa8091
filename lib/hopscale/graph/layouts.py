"""Which columns of an input hold what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hopscale.engine.progress import log
from hopscale.errors import HopscaleError
from hopscale.options import Options, option


@dataclass(frozen=True, kw_only=True)
class InputOptions(Options):
    source_column: str | None = option(None, "the edges' column of first endpoints")
    target_column: str | None = option(None, "the edges' column of second endpoints")
    weight_column: str | None = option(None, "the edges' weights (default: a column named weight)")
    node_column: str | None = option(None, "the features' column of nodes")
    feature_column: str | None = option(None, "the features' column of feature names")
    value_column: str | None = option(None, "the features' values (default: a column named value)")
    id_column: str | None = option(None, "the column of ids in a list of nodes or of labels")
    node_table: bool | None = option(
        None, "whether the features have a row for each node, and a column for each attribute"
    )
    bins: int = option(10, "the most bins for a node table's column of numbers", low=2, high=1_000)
    categorical: tuple[str, ...] = option((), "a node table's columns to take as they are")
    ignore_columns: tuple[str, ...] = option((), "a node table's columns to leave out")
    header: bool | None = option(None, "whether text files start with column names (default: look)")
    skip_bad_rows: bool = option(False, "count and leave out bad rows, instead of stopping")


@dataclass(frozen=True)
class Role:
    """One of an input's columns."""

    option: str
    usual: tuple[str, ...]
    is_id: bool = True


@dataclass(frozen=True)
class Layout:
    """Rows of one or two names and, optionally, a number and the graph that they belong to."""

    name: str
    left: Role
    right: Role | None = None
    number: Role | None = None
    group: Role | None = None

    def recognises(self, names: Sequence[str], options: InputOptions) -> bool:
        """Whether these look like this input's column names rather than data."""
        roles = (self.left, self.right) if self.right else (self.left,)
        named = all(_matches(role, names, options) for role in roles)
        is_table = self.is_node_table(names, options)
        return named or (is_table and bool(_matches(self.left, names, options)))

    def is_node_table(self, names: Sequence[str], options: InputOptions) -> bool:
        if not (self is FEATURES and self.right and self.number):
            return False
        if options.node_table is not None:
            return options.node_table
        if options.feature_column or _matches(self.right, names, options):
            return False
        others = len(list(filter(None, names))) - 1 - len(_matches(self.number, names, options))
        return others > 1 and bool(_matches(self.left, names, options))

    def node_column(self, names: Sequence[str], options: InputOptions, where: str) -> int:
        found = self._find(self.left, names, options, where)
        if found is None:
            raise HopscaleError(
                f"can't tell which column of {where} has the nodes among {list(names)}; "
                f"name it with {self.left.option}"
            )
        return found

    def by_position(self, options: InputOptions) -> InputOptions:
        """For columns numbered from 1. Only an option makes the third a weight."""
        if not self.right:  # The other columns of a list may be ids too, so none is assumed.
            return options
        roles = (self.left, "1"), (self.right, "2")
        first: dict[str, Any] = {
            own.option: getattr(options, own.option) or at for own, at in roles
        }
        return replace(options, **first)

    def choose(self, names: Sequence[str], options: InputOptions, where: str) -> dict[str, int]:
        """The positions of "left", and of those of "right", "number" and "group" that there are."""
        roles = {"left": self.left, "right": self.right, "number": self.number, "group": self.group}
        found = {key: self._find(own, names, options, where) for key, own in roles.items() if own}
        needed = [key for key in ("left", "right") if key in found]
        missing = [key for key in needed if found[key] is None]
        rest = [position for position in range(len(names)) if position not in found.values()]
        if len(rest) == len(missing):  # Nothing else they could be.
            found.update(zip(missing, rest, strict=True))
        chosen = {key: position for key, position in found.items() if position is not None}
        if set(needed) - chosen.keys() or len(set(chosen.values())) < len(chosen):
            wanted = [role.option for role in (self.left, self.right) if role]
            raise HopscaleError(
                f"can't tell which columns of {where} to use among {list(names)}; name "
                f"{'two different ones' if self.right else 'one'} with {' and '.join(wanted)}"
            )
        unused = [name for at, name in enumerate(names) if name and at not in chosen.values()]
        if unused and self.number:
            log.info("%s: columns %s are not used; see %s", self.name, unused, self.number.option)
        return chosen

    def _find(self, role: Role, names: Sequence[str], opts: InputOptions, where: str) -> int | None:
        matches, asked = _matches(role, names, opts), getattr(opts, role.option)
        if len(matches) > 1:
            raise HopscaleError(
                f"{where} has several columns that could be the {role.option}: "
                f"{[names[match] for match in matches]}; name one with that option, or rename them"
            )
        if asked is not None and not matches:
            raise HopscaleError(
                f"{where} has no column {asked!r}; set {role.option} to one of {list(names)}"
            )
        return matches[0] if matches else None


def _matches(role: Role, names: Sequence[str], options: InputOptions) -> list[int]:
    asked = getattr(options, role.option)
    if asked in names:
        return [position for position, name in enumerate(names) if name == asked]
    plain = [_plain(name) for name in names]
    for wanted in map(_plain, role.usual if asked is None else [asked]):
        if wanted in plain:
            return [position for position, name in enumerate(plain) if name == wanted]
    return []


def _plain(name: str) -> str:
    return "".join(name.lower().replace("_", " ").split())


EDGES = Layout(
    "edges",
    Role("source_column", ("src", "source", "from", "from_node_id", "id_1", "node_1", "x1")),
    Role("target_column", ("dst", "target", "to", "to_node_id", "id_2", "node_2", "x2")),
    Role("weight_column", ("weight",)),
)
FEATURES = Layout(
    "features",
    Role("node_column", ("node", "node_id", "id")),
    Role("feature_column", ("feature", "feature_id", "features")),
    Role("value_column", ("value",)),
)
NODES = Layout("nodes", Role("id_column", ("id", "node", "node_id")))
GRAPH_ID = Role("graph_column", ("graph_id", "graph"))
