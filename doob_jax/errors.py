"""The error that stands for a user's mistake."""


class UserError(ValueError):
    """Bad input. The message names the file or key and the cause; commands print it alone."""
