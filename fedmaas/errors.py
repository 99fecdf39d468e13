"""Failures that are explained in one line, without a traceback."""


class FedmaasError(Exception):
    """The message names the cause and, where there is one, the remedy."""


class InputError(FedmaasError, ValueError):
    """A setting, file or request cannot be used as it is."""


class Unavailable(FedmaasError):
    """Another role or a store cannot be reached for now. The same call may be tried again."""
