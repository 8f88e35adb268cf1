class InputError(ValueError):
    """Input that cannot be used; the message says what was wrong and what to do."""
