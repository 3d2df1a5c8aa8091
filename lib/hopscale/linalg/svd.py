"""Randomized truncated SVD (Halko, Martinsson and Tropp) of tiled matrices, side by side.

Each pass reads the tiles once, for Y = M·X and Z = Mᵀ·Y. With Q an orthonormal basis of Y, the
column tasks form B = MᵀQ from Z and YᵀY, and B's left singular vectors are the next X. Only
Gram matrices, a few hundred numbers wide, ever reach the driver.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopscale.engine.blocks import Blocks
from hopscale.engine.mail import DRIVER, Block, Inbox
from hopscale.engine.workspace import Workspace
from hopscale.kernels.hashing import random_rows
from hopscale.kernels.jit import Array
from hopscale.kernels.ritz import canonical, cross_product, whitening
from hopscale.linalg.multiply import BUCKET_SHIFT, Piece, Product, RowSink, added, added_by_key
from hopscale.linalg.tiles import StoredTiles, Tiles

_RANDOM_START = 1 << 32  # Tells this use of the seed from the walks' steps.
# Passes that move less are chained in one Spark job, whose shuffle files all stay until its end.
_CHAINED_BYTES = 32 << 20


@dataclass(frozen=True)
class Vectors:
    """What turns a piece of B into that piece of the right singular vectors: V = B·transform."""

    transforms: dict[int, Array]  # by matrix

    def of(self, piece: Piece) -> Piece:
        transform = self.transforms[piece.matrix].astype(np.float32)
        return Piece(piece.matrix, piece.start, piece.values @ transform)

    def load(self, _share: int, inbox: Inbox) -> Iterator[Piece]:
        return map(self.of, inbox.values("basis"))


@dataclass(frozen=True)
class Svd:
    product: Product
    basis: Blocks  # B, in pieces addressed by their position in `Layout.column_blocks`
    vectors: Vectors
    values: list[Array]  # descending, and zero beyond a matrix's rank
    empty_columns: int  # columns without an entry, in which V is zero
    last_rows: Blocks  # what the sink made of the last pass's Y, if there was one
    to_left: Vectors  # turns a piece of that Y into that piece of U

    def by_share(self) -> Blocks:
        layout = self.product.layout
        return self.basis.copied([[layout.share_of(*block)] for block in layout.column_blocks])

    def times(self, tiles: Tiles, sink: RowSink, and_back: bool = False) -> Blocks:
        """What `sink` makes of M·V; with `and_back`, the terms of Mᵀ·M·V too."""
        multiply = self.product.round_trip if and_back else self.product.rows
        return multiply(tiles, self.by_share(), ["basis"], self.vectors.load, sink)

    def collected(self) -> list[Array]:
        """V's pieces, on the driver: for matrices whose width doesn't grow with the graph."""
        notes = self.basis.folded(1).exchange(1, ["basis"], partial(_noted, self.vectors)).notes()
        return [piece.values for piece in notes]

    def by_column_task(self, buckets: int) -> Blocks:
        """The pieces in the first so many column buckets."""
        places = (self.product.column_task(*block) for block in self.product.layout.column_blocks)
        return self.basis.copied(
            [[task] * (rank >> BUCKET_SHIFT < buckets) for task, rank in places]
        )


@dataclass(frozen=True)
class _Summary:
    """What one column task knows of one matrix."""

    matrix: int
    gram: Array  # BᵀB
    probe: Array  # ΩᵀB
    orthonormal: Array | None  # Q = Y·this; from the first task only
    empty_columns: int  # in all matrices; with the first one only


def truncated_svd(
    workspace: Workspace,
    tiles: Tiles,
    product: Product,
    keys: Blocks,
    *,
    passes: int,
    seed: int,
    sink: RowSink | None = None,
) -> Svd:
    """`keys` has a "column_keys" block for each column bucket, which seeds the random start."""
    layout, tasks = product.layout, product.column_tasks
    start = partial(_random_start, product, seed)
    sinks = [*[None] * (passes - 1), sink]
    shared = keys.copied(layout.shares_by_bucket)
    terms = product.round_trip(tiles, shared, ["column_keys"], start, sinks[0])
    for done in range(1, passes):
        basis = terms.exchange(tasks, ["row_gram", "columns"], partial(_next_basis, product))
        if isinstance(tiles, StoredTiles) or layout.factor_bytes > _CHAINED_BYTES:
            basis = workspace.keep(f"svd-pass-{done}", basis)
        terms = product.round_trip(
            tiles, basis, ["column_gram", "basis"], _orthonormal, sinks[done]
        )
    if sink:
        terms = workspace.keep("svd-last-pass", terms)
    last = partial(_last_basis, product, seed)
    basis = (terms + keys.folded(tasks)).exchange(
        tasks, ["row_gram", "column_keys", "columns"], last
    )
    basis = workspace.keep("svd", basis)

    summaries: list[_Summary] = basis.notes()
    grams = added_by_key({own.matrix: own.gram} for own in summaries)
    probes = added_by_key({own.matrix: own.probe} for own in summaries)
    to_q = {own.matrix: own.orthonormal for own in summaries if own.orthonormal is not None}
    transforms, to_left, values = {}, {}, []
    for matrix, shape in enumerate(layout.shapes):
        found, transform = whitening(grams[matrix])
        transforms[matrix] = canonical(found, transform, probes[matrix])[:, : shape.rank]
        values.append(found[: shape.rank])
        to_left[matrix] = to_q[matrix] @ transforms[matrix] * values[-1]
    empty_columns = sum(summary.empty_columns for summary in summaries)
    return Svd(
        product,
        basis.only("basis"),
        Vectors(transforms),
        values,
        empty_columns,
        terms,
        Vectors(to_left),
    )


def _noted(vectors: Vectors, inbox: Inbox) -> Iterator[Block]:
    for block in inbox.blocks("basis"):
        yield Block("vectors", DRIVER, vectors.of(block.value), block.rank)


def _omega(product: Product, seed: int, matrix: int, block: int, keys: Array) -> Array:
    panel = block // len(product.layout.bucket_sizes)
    return random_rows(
        keys, product.layout.shapes[matrix].width, seed, _RANDOM_START, matrix, panel
    )


def _random_start(product: Product, seed: int, share: int, inbox: Inbox) -> Iterator[Piece]:
    for keys in inbox.blocks("column_keys"):
        for matrix, block in product.layout.blocks_of(share, keys.rank):
            yield Piece(matrix, block, _omega(product, seed, matrix, block, keys.value))


def _orthonormal(share: int, inbox: Inbox) -> Iterator[Piece]:
    return _whitening(inbox, "column_gram").load(share, inbox)


def _whitening(inbox: Inbox, kind: str) -> Vectors:
    grams = added_by_key(inbox.values(kind))
    return Vectors({matrix: whitening(gram)[1] for matrix, gram in grams.items()})


def _basis_pieces(inbox: Inbox, vectors: Vectors) -> Iterator[Piece]:
    return (vectors.of(added(terms)) for _, terms in inbox.by_rank("columns"))


def _next_basis(product: Product, inbox: Inbox) -> Iterator[Block]:
    grams: dict[int, Array] = {}
    for piece in _basis_pieces(inbox, _whitening(inbox, "row_gram")):
        grams = added_by_key([grams, {piece.matrix: cross_product(piece.values, piece.values)}])
        yield Block("basis", product.layout.share_of(piece.matrix, piece.start), piece)
    for share, matrices in enumerate(product.layout.shares):
        yield Block("column_gram", share, {m: grams[m] for m in matrices if m in grams}, inbox.task)


def _last_basis(product: Product, seed: int, inbox: Inbox) -> Iterator[Block]:
    vectors, buckets = _whitening(inbox, "row_gram"), len(product.layout.bucket_sizes)
    keys = {block.rank: block.value for block in inbox.blocks("column_keys")}
    addresses = {block: address for address, block in enumerate(product.layout.column_blocks)}
    grams: dict[int, Array] = {}
    probes: dict[int, Array] = {}
    filled = 0
    for piece in _basis_pieces(inbox, vectors):
        block = piece.matrix, piece.start
        omega = _omega(product, seed, *block, keys[piece.start % buckets])
        grams = added_by_key([grams, {piece.matrix: cross_product(piece.values, piece.values)}])
        probes = added_by_key([probes, {piece.matrix: cross_product(omega, piece.values)}])
        filled += int(piece.values.any(axis=1).sum())
        yield Block("basis", addresses[block], piece, product.column_task(*block)[1])
    panels = sum(shape.panels for shape in product.layout.shapes)
    empty = panels * sum(map(len, keys.values())) - filled
    for matrix, to_q in vectors.transforms.items():  # One note each: a note can't be cut up.
        gram, probe = (own.get(matrix, np.zeros(1)) for own in (grams, probes))
        summary = _Summary(matrix, gram, probe, None if inbox.task else to_q, empty * (matrix == 0))
        yield Block("summary", DRIVER, summary, rank=inbox.task)
