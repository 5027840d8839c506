"""The errors that barca raises. Each message says what happened, where, and what to do next."""


class BarcaError(Exception):
    """Base of every error that barca raises on purpose."""


class MissingObjectError(BarcaError):
    """A file or S3 object does not exist."""


class StoreUnavailableError(BarcaError):
    """A transient error, such as a timeout or throttling, outlasted the retries. Trying later may work."""


class StoreRefusedError(BarcaError):
    """A permanent fault, such as a missing bucket or denied access. Trying again will not help."""


class NotReady(Exception):
    """Raise it in a `@barca_sensor` function to go on waiting. Its message is logged, and is the timeout's."""
