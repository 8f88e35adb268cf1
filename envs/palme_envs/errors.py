NEEDS_TASK = "The oracle reads a task's true goal, not text. Give it a task, or use the model."


class TaskError(ValueError):
    """A request that an environment cannot serve; the message says what to change."""
