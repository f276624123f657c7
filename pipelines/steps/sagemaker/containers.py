"""A container's definition, for a model whose artifact is only known during a run."""

from pipelines.asl.expressions import Expr, if_else


def why_not_serving(reason: Expr) -> Expr:
    """Of a model that does not start, SageMaker's `reason` only says that a ping failed."""
    return if_else(
        reason.matches("ping health check|respond to ping"),
        "The model could not be loaded, so its container did not start. Check that the training script saves it in "
        "SM_MODEL_DIR, and that model_fn loads that file.",
        reason,
    )


def container(spec: Expr, artifact: Expr) -> Expr:
    """The definition of a `specs.release.container.Container`, with its model's data."""
    return Expr(
        r"""$merge([<<spec>>.definition, <<spec>>.is_archive ? {"ModelDataUrl": <<artifact>>}
        : {"ModelDataSource": {"S3DataSource": {"S3DataType": "S3Prefix", "CompressionType": "None",
             "S3Uri": $replace(<<artifact>>, /\/+$/, "") & "/"}}}])""",
        spec=spec,
        artifact=artifact,
    )
