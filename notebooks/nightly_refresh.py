# Databricks notebook source
# MAGIC %md
# MAGIC # A nightly refresh
# MAGIC Each night's vectors stay in one space, and a bad input is never published.
# MAGIC
# MAGIC Install the hopscale wheel on the compute first, without its `spark` extra. `folder` is a
# MAGIC place that every executor reaches, such as a Unity Catalog volume.

# COMMAND ----------

import matplotlib.pyplot as plt

import hopscale

dbutils.widgets.text("folder", "/Volumes/main/default/hopscale")
dbutils.widgets.text("nodes", "5000")
folder = dbutils.widgets.get("folder") + "/refresh"
size = int(dbutils.widgets.get("nodes"))

# COMMAND ----------

generator = hopscale.GraphGenerator(nodes=size, communities=4, features=200, homophily=0.6)
graph = generator.write(f"{folder}/graph", overwrite=True)
edges, features = graph.table("edges"), graph.table("features")
store = hopscale.Store(f"{folder}/store")

# COMMAND ----------

# MAGIC %md The graph grows by 1% a night. The run id names the version, so a rerun adds nothing.

# COMMAND ----------

for night, share in {"monday": 99, "tuesday": 100}.items():
    job = hopscale.AttributedEmbedding(dimensions=16, run_id=night)
    version = store.refresh(job, edges.where(f"pmod(hash(src, dst), 100) < {share}"), features)

drift = version.changes["drift"]
plt.bar(list(drift), list(drift.values()))
plt.title("How far nodes moved overnight (1 - cosine)")
plt.show()

# COMMAND ----------

# MAGIC %md Then half of the edges go missing upstream.

# COMMAND ----------

try:
    job = hopscale.AttributedEmbedding(dimensions=16, run_id="wednesday")
    store.refresh(job, edges.where("src % 2 = 0"), features)
except hopscale.Rejected as reason:
    print(reason)

display(store.load().nodes)
