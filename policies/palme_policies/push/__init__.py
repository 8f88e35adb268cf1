"""The learned pushing policy: a detector sees, a reader grounds the command, a controller moves."""
