"""Training the pushing policy: a lesson for each of its three parts."""
