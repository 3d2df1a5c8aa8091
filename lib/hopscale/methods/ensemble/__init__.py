"""Several embeddings of one graph, combined into one."""
