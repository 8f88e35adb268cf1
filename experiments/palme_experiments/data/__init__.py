"""Users' data files, read as streams of records."""
