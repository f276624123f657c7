"""The stages that take a trained model to an endpoint."""
