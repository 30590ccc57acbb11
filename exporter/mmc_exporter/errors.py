"""Failures that a person can act on."""


class ExporterError(Exception):
    """A failure whose text names the thing, the cause and the next step, and holds no identifier or secret."""


class SourceDownError(ExporterError):
    """The mirror or file could not be reached or read, as opposed to holding something wrong."""
