"""Models that others published, in the files that transformers writes."""
