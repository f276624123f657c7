"""Reads a piece of a log on its own."""

from pipelines.rules.parsing import Reader


def readings(message):
    """Its series and values."""
    return [(series, value) for series, value, _ in Reader().read([message], {}) if series != "new_loss"]
