"""What a Spark user would write instead: mllib_peer.py svd|word2vec EDGES FEATURES OUT

Both run in a session that has already read the graph once and started Python's workers. The time
from there to written vectors is printed. One of our own methods is timed in the same way.
"""

import os
import sys
import time
from functools import reduce

from pyspark.ml.feature import Word2Vec
from pyspark.ml.functions import vector_to_array
from pyspark.mllib.linalg import Vectors
from pyspark.mllib.linalg.distributed import IndexedRowMatrix
from pyspark.sql import SparkSession
from pyspark.sql import functions as f

from hopscale import AttributedEmbedding
from hopscale.engine.launch import start_session
from hopscale.engine.session import machine_cores


def both_ways(edges):
    return edges.union(edges.select("dst", "src")).distinct()


def joins_and_svd(edges, features, out):
    """MUSAE's smooth PMI at scales 0 to 3 by joins, and MLlib's SVD of each."""
    edges, features = both_ways(edges).cache(), features.distinct().cache()
    degrees = edges.groupBy(f.col("src").alias("node")).agg(f.count("*").alias("degree")).cache()
    total, width = edges.count(), features.agg(f.max("feature")).first()[0] + 1
    mass = features.join(degrees, "node").groupBy("feature").agg(f.sum("degree").alias("mass"))
    steps = edges.join(degrees.withColumnRenamed("node", "src"), "src")
    ratios = features.join(mass, "feature").select(
        "node", "feature", (total / f.col("mass")).alias("r")
    )
    scales = []
    for scale in range(4):
        if scale:
            ratios = (
                ratios.join(f.broadcast(steps), f.col("node") == f.col("dst"))
                .groupBy(f.col("src").alias("node"), "feature")
                .agg(f.sum(f.col("r") / f.col("degree")).alias("r"))
            )
        ratios = ratios.repartition(machine_cores() * 4, "node").localCheckpoint()
        rows = ratios.groupBy("node").agg(f.collect_list("feature"), f.collect_list(f.log1p("r")))
        sparse = rows.rdd.map(
            lambda row: (row[0], Vectors.sparse(width, zip(*row[1:], strict=True)))
        )
        matrix = IndexedRowMatrix(sparse, numCols=width)
        # Cached on the JVM's side, or each of ARPACK's iterations would unpickle the rows again.
        matrix._java_matrix_wrapper._java_model.rows().cache()
        svd = matrix.computeSVD(32, computeU=True)
        root = svd.s.toArray() ** 0.5
        vectors = svd.U.rows.map(
            lambda row, root=root: (row.index, (row.vector.toArray() * root).tolist())
        )
        scales.append(vectors.toDF(f"id long, s{scale} array<float>"))
    joined = reduce(lambda a, b: a.join(b, "id"), scales)
    joined.select("id", f.concat(*joined.columns[1:]).alias("embedding")).write.parquet(out)


def walks_and_word2vec(edges, _features, out):
    """DeepWalk with the walks that MUSAE's paper takes, 10 of 80 nodes, and Word2Vec's defaults."""
    neighbours = f.broadcast(
        both_ways(edges).groupBy("src").agg(f.collect_list("dst").alias("to")).cache()
    )
    walks = neighbours.select(f.explode(f.array_repeat(f.array("src"), 10)).alias("walk"))
    walks = walks.repartition(machine_cores())
    for step in range(1, 80):
        walks = walks.join(neighbours, f.element_at("walk", -1) == f.col("src"))
        chosen = f.col("to")[(f.rand(step) * f.size("to")).cast("int")]
        walks = walks.select(f.array_append("walk", chosen).alias("walk"))
        if step % 10 == 0:
            walks = walks.localCheckpoint()
    sentences = walks.select(f.col("walk").cast("array<string>")).localCheckpoint()
    word2vec = Word2Vec(vectorSize=128, minCount=0, numPartitions=machine_cores(), inputCol="walk")
    vectors = word2vec.fit(sentences).getVectors()
    vectors.select(
        f.col("word").alias("id"), vector_to_array("vector").alias("embedding")
    ).write.parquet(out)


PEERS = {"svd": joins_and_svd, "word2vec": walks_and_word2vec}


def main(method, edges_path, features_path, out):
    if method not in PEERS:
        spark = start_session(input_bytes=0)
    else:
        os.environ["PYSPARK_PYTHON"] = sys.executable  # Or workers take the one on PATH.
        settings = {
            "spark.driver.memory": "12g",
            "spark.sql.shuffle.partitions": machine_cores() * 4,
        }
        spark = (
            SparkSession.builder.config(map=settings)
            .config("spark.ui.showConsoleProgress", False)
            .getOrCreate()
        )
    edges, features = spark.read.parquet(edges_path), spark.read.parquet(features_path)
    edges.repartition(machine_cores()).mapInArrow(lambda batches: batches, edges.schema).count()
    start = time.perf_counter()
    if method in PEERS:
        PEERS[method](edges, features, out)
    else:
        AttributedEmbedding(method=method).fit(edges, features, out=out)
    print(f"{time.perf_counter() - start:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
