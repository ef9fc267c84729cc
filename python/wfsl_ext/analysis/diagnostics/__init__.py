"""What a pool of labelled embeddings shows within a work budget: the statistics of a report."""
