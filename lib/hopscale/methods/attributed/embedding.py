"""The method itself: fit V on a sample of the rows, then project every row.

With M ≈ UΣVᵀ and σ = Σ/√(rows fitted), nodes get M·V·σ^-½ and features V·σ^½.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hopscale.engine.progress import log
from hopscale.engine.workspace import TableWriter, Workspace
from hopscale.kernels.jit import Array
from hopscale.linalg.multiply import Product
from hopscale.linalg.svd import Svd, truncated_svd
from hopscale.linalg.tiles import Layout, Shape, Tiles
from hopscale.methods.attributed.degrees import degree_vectors
from hopscale.methods.attributed.matrices import Recipe, Storage, panel_scales, tiles_of
from hopscale.methods.attributed.preparation import Prepared, sampler_for
from hopscale.methods.attributed.sampling import Sampler
from hopscale.methods.attributed.settings import EmbedSettings, Matrix, describe_width
from hopscale.methods.attributed.vectors import ColumnTables, rescaling
from hopscale.methods.node_table import NodeTable


def layout_of(matrices: list[Matrix], bucket_sizes: list[int], task_memory: int) -> Layout:
    shapes = [Shape(matrix.rank, len(matrix.panels)) for matrix in matrices]
    return Layout.within(shapes, bucket_sizes, task_memory)


@dataclass(frozen=True)
class Fit:
    recipe: Recipe
    tiles: Tiles  # of the fitted rows
    rows: int
    svd: Svd

    @property
    def sigmas(self) -> list[Array]:
        return [values / np.sqrt(self.rows) for values in self.svd.values]


def factorize(
    workspace: Workspace,
    prepared: Prepared,
    sampler: Sampler,
    settings: EmbedSettings,
    matrices: list[Matrix],
) -> Fit:
    columns, budget = prepared.columns, workspace.budget
    assert columns is not None
    layout = layout_of(matrices, columns.sizes, budget.task_memory)
    recipe = Recipe(matrices, layout)
    rows = settings.fitted_rows(prepared.graph.total("nodes"), sum(columns.sizes))
    stored = Storage(prepared.sizing, layout, len(prepared.partitions)).stores_fit(rows)
    with workspace.progress.stage("factorize"):
        tiles = tiles_of(workspace, sampler, recipe, rows, stored)
        tasks = min(
            len(columns.sizes), budget.tasks_for(layout.factor_bytes / budget.working_memory)
        )
        product = Product(layout, panel_scales(sampler, recipe, rows), tasks)
        keys, passes = columns.blocks.only("column_keys"), settings.passes(rows)
        svd = truncated_svd(workspace, tiles, product, keys, passes=passes, seed=settings.seed)
    return Fit(recipe, tiles, rows, svd)


def projected_tiles(
    workspace: Workspace, prepared: Prepared, sampler: Sampler, recipe: Recipe, rows: int
) -> Tiles:
    """Tiles that are read once."""
    storage = Storage(prepared.sizing, recipe.layout, len(prepared.partitions))
    return tiles_of(workspace, sampler, recipe, rows, storage.stores_last_pass)


def embed(
    workspace: Workspace, prepared: Prepared, settings: EmbedSettings, write: TableWriter
) -> dict[str, Any]:
    """Write the run's tables, and describe the fit for its record."""
    graph, columns, nodes = prepared.graph, prepared.columns, prepared.graph.total("nodes")
    assert columns is not None
    matrices = settings.matrices(prepared.has_features)
    widths = settings.widths(prepared.has_features)
    log.info("dimensions: %s", describe_width(widths))
    sampler = sampler_for(workspace, prepared)
    fit = factorize(workspace, prepared, sampler, settings, matrices)
    svd, product, sigmas, tiles, fitted = fit.svd, fit.svd.product, fit.sigmas, fit.tiles, fit.rows
    _report_low_rank(matrices, sigmas)

    table = NodeTable.of(graph, widths, rescaling(sigmas, settings))
    # A column that the sample missed has no V. One more sum, MᵀU, gives it a feature vector.
    complete = fitted < nodes and svd.empty_columns > 0
    with workspace.progress.stage("project"):
        if fitted < nodes:
            tiles = projected_tiles(workspace, prepared, sampler, fit.recipe, nodes)
        rows = svd.times(tiles, table.to_buckets, and_back=complete)
        if complete:
            rows = workspace.keep("projected", rows)
        vectors = rows + degree_vectors(graph, None, table) if settings.degree_dimension else rows
        write("nodes", table.table(vectors, graph.ids))

    with workspace.progress.stage("write features"):
        column_tables = ColumnTables.of(prepared, svd, sigmas)
        labels = columns.blocks.only("column_labels").folded(product.column_tasks)
        named = svd.by_column_task(column_tables.named_buckets) + labels
        write("features", column_tables.features(named + rows if complete else named, sum(widths)))
        every = svd.by_column_task(len(columns.sizes)) + labels
        write("projection", column_tables.projection(every))
    described = [
        {
            "panels": matrix.panels,
            "panel_scales": scales,
            "dimensions": matrix.rank,
            "rank": int(np.count_nonzero(sigma)),
            "singular_values": values.tolist(),
        }
        for matrix, scales, sigma, values in zip(
            matrices, product.scales, sigmas, svd.values, strict=True
        )
    ] + [{"dimensions": 1}] * settings.degree_dimension
    return {"fitted_rows": fitted, "svd_passes": settings.passes(fitted), "matrices": described}


def _report_low_rank(matrices: list[Matrix], sigmas: list[Array]) -> None:
    for matrix, sigma in zip(matrices, sigmas, strict=True):
        if (rank := np.count_nonzero(sigma)) < matrix.rank:
            log.warning(
                "the matrix of scale %s has rank %d, so %d of its %d dimensions are zero",
                ", ".join(map(str, matrix.scales)),
                rank,
                matrix.rank - rank,
                matrix.rank,
            )
