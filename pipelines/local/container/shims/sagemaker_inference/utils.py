"""Reads headers."""


def parse_accept(accept: str) -> list[str]:
    return [each.strip() for each in accept.split(",")]
