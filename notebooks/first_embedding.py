# Databricks notebook source
# MAGIC %md
# MAGIC # A first embedding
# MAGIC From two DataFrames to vectors, a score and each node's nearest.
# MAGIC
# MAGIC Install the hopscale wheel on the compute first, without its `spark` extra. `folder` is a
# MAGIC place that every executor reaches, such as a Unity Catalog volume.

# COMMAND ----------

import matplotlib.pyplot as plt
from sklearn.decomposition import PCA

import hopscale

dbutils.widgets.text("folder", "/Volumes/main/default/hopscale")
dbutils.widgets.text("nodes", "5000")
folder = dbutils.widgets.get("folder") + "/first"
size = int(dbutils.widgets.get("nodes"))

# COMMAND ----------

# MAGIC %md A graph with four planted communities stands in for your tables.

# COMMAND ----------

generator = hopscale.GraphGenerator(nodes=size, communities=4, features=200, homophily=0.6)
graph = generator.write(f"{folder}/graph", overwrite=True)
edges, features, labels = map(graph.table, ["edges", "features", "labels"])

embedding = hopscale.AttributedEmbedding(dimensions=32, work_dir=f"{folder}/work")
model = embedding.fit(edges, features, out=f"{folder}/run", overwrite=True)
display(model.nodes)

# COMMAND ----------

vectors = model.to_pandas()
classes = labels.toPandas().set_index("id").loc[vectors.index, "label"]
plt.scatter(*PCA(2).fit_transform(vectors).T, c=classes, s=6)
plt.title("Nodes by community")
plt.show()

# COMMAND ----------

# MAGIC %md Is it any good? The baselines show what the graph adds to the features.

# COMMAND ----------

scores = model.evaluate(labels, features, work_dir=f"{folder}/work")
print(scores)
display(model.similar([0, 1], top=5, exclude=edges, work_dir=f"{folder}/work"))
