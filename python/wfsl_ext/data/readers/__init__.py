"""The readers behind `load_embeddings`. Their errors leave it to the caller to name the file."""
