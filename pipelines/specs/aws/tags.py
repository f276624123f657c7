"""Tags, in any of the forms that AWS's APIs have taught people."""

from collections.abc import Mapping, Sequence

from pipelines.errors import InvalidTemplate

Tags = Mapping[str, str] | Sequence[Mapping[str, str]]

# SageMaker takes 50. Step Functions adds two to a `.sync` job, and a run up to three of its own.
_MAX_TAGS = 45


def merge_tags(*sources: Tags | None) -> list[dict[str, str]]:
    """Tags as SageMaker takes them. A later source wins."""
    merged: dict[str, str] = {}
    for source in sources:
        merged |= source if isinstance(source, Mapping) else dict(map(_pair, source or ()))
    for key in merged:
        if str(key).lower().startswith(("aws:", "pipelines:")):
            raise InvalidTemplate(
                f'The tag {key!r} is reserved. Choose a key without "aws:" or "pipelines:".'
            )
    if len(merged) > _MAX_TAGS:
        raise InvalidTemplate(f"There are {len(merged)} tags. At most {_MAX_TAGS} fit beside a run's own.")
    return [{"Key": key, "Value": value} for key, value in merged.items()]


def _pair(tag: object) -> tuple[str, str]:
    if isinstance(tag, Mapping):
        for key, value in (("Key", "Value"), ("key", "value")):
            if set(tag) == {key, value}:
                return tag[key], tag[value]
    raise InvalidTemplate(
        f'{tag!r} is not a tag. Give {{"team": "ml"}} or [{{"Key": "team", "Value": "ml"}}].'
    )
