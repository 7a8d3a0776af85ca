"""What ommat raises. Each message names the thing, the cause and the next step."""


class Error(Exception):
    """The base of the others."""


class BadInputError(Error, ValueError):
    """The caller must change something: a file, an option, a model's name."""


class ContextExceededError(BadInputError):
    """The request has more tokens than the model holds."""


class FailedError(Error, OSError):
    """The same call may work later or elsewhere: the network or the disk failed."""


class OverloadedError(FailedError):
    """The backend has no capacity now; wait and try again."""
