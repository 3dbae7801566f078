"""The exceptions that users are meant to see."""


class RefusedError(ValueError):
    """Bad input, a request past a limit, or a missing tool. The message names the cause."""


class FailedError(Exception):
    """A design failed the check that had to come before what was asked for."""
