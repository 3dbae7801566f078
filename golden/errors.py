"""The one exception that users are meant to see."""


class RefusedError(ValueError):
    """Bad input, a request past a limit, or a missing tool. The message names the cause."""
