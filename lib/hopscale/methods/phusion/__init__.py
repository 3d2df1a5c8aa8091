"""PhUSION: a proximity between nodes, a filter on its entries, and a reduction to vectors."""
