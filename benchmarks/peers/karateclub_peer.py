"""Run one karateclub model with its defaults: karateclub_peer.py MODEL EDGES FEATURES|- OUT.csv"""

import json
import sys

import karateclub
import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from sklearn.decomposition import PCA


def read_pairs(path):
    if path.endswith(".json"):
        with open(path) as file:
            lists = json.load(file)
        return np.array([(int(node), f) for node, features in lists.items() for f in features])
    if path.endswith(".txt"):
        return pd.read_csv(path, sep=" ", header=None).to_numpy()
    return pd.read_csv(path).to_numpy()[:, :2]


def main(model_name, edges_path, features_path, out):
    edges = read_pairs(edges_path)
    pairs = read_pairs(features_path) if features_path != "-" else np.empty((0, 2), int)
    # karateclub wants nodes numbered 0 … n − 1.
    ids = np.union1d(edges, pairs[:, 0])
    graph = nx.Graph()
    graph.add_nodes_from(range(len(ids)))
    graph.add_edges_from(np.searchsorted(ids, edges).tolist())
    inputs = [graph]
    if len(pairs):
        entries = (np.ones(len(pairs)), (np.searchsorted(ids, pairs[:, 0]), pairs[:, 1]))
        inputs.append(coo_matrix(entries, shape=(len(ids), pairs[:, 1].max() + 1)))
    # NetMF's default is 32 dimensions; the other models' are 128 or more.
    model = getattr(karateclub, model_name)(**{"dimensions": 128} if model_name == "NetMF" else {})
    model.fit(*inputs)
    vectors = model.get_embedding()
    if model_name == "FeatherNode":  # Its 16,000 columns are too many to score.
        vectors = PCA(128, random_state=0).fit_transform(vectors.astype(np.float32))
    pd.DataFrame(vectors, index=pd.Index(ids, name="id")).to_csv(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
