"""Task and motion planning: a Panda arm and stacks of coloured cubes."""
