"""A container's definition, for a model whose artifact is only known during a run."""

from pipelines.asl.expressions import Expr


def container(spec: Expr, artifact: Expr) -> Expr:
    """The definition of a `specs.release.container.Container`, with its model's data."""
    return Expr(
        r"""$merge([<<spec>>.definition, <<spec>>.is_archive ? {"ModelDataUrl": <<artifact>>}
        : {"ModelDataSource": {"S3DataSource": {"S3DataType": "S3Prefix", "CompressionType": "None",
             "S3Uri": $replace(<<artifact>>, /\/+$/, "") & "/"}}}])""",
        spec=spec,
        artifact=artifact,
    )
