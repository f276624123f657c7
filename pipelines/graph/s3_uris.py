"""S3 URIs that are only known when a run starts."""

from pipelines.asl.expressions import Expr, concat


def below(prefix: Expr, *name: str) -> Expr:
    """A folder in `prefix`, which may end in a slash or not. The parts of its name are text or expressions."""
    return concat(Expr(r'$replace(<<prefix>>, /\/+$/, "")', prefix=prefix), "/", *name, "/")


def bucket_and_key(uri: Expr) -> tuple[Expr, Expr]:
    path = Expr('$substringAfter(<<uri>>, "s3://")', uri=uri)
    return Expr('$substringBefore(<<path>>, "/")', path=path), Expr(
        '$substringAfter(<<path>>, "/")', path=path
    )
