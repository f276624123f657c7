import pytest
from botocore.loaders import create_loader

from pipelines.specs.aws.shapes import api_model


@pytest.mark.parametrize("service", ["lambda", "secretsmanager", "sns"])
def test_a_model_is_what_botocore_would_load(service):
    assert api_model(service) == create_loader().load_service_model(service, "service-2")
