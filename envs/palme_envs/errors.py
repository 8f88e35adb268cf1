class TaskError(ValueError):
    """A request that an environment cannot serve; the message says what to change."""
