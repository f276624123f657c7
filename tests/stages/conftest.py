import pytest

from pipelines.local.engine.expressions import evaluate


@pytest.fixture
def value(asl_validator):
    """Evaluates an expression, on which the local engine and the reference JSONata must agree."""

    def value(expression, **variables):
        ours = evaluate(expression.source, variables)
        assert asl_validator.evaluate(expression.source, **variables) == {"value": ours}
        return ours

    return value
