"""Errors that a user can act on. Each message names the place and the remedy."""


class InfoMLPError(Exception):
    """The base of every error that infomlp raises on purpose."""


class InputError(InfoMLPError, ValueError):
    """A file, an object or an option cannot be used as given."""


class StoreError(InfoMLPError):
    """A store or a model is missing, damaged, busy or in the way."""


class ResourceError(InfoMLPError):
    """The job needs memory, disk, a device or a package that it does not have."""
