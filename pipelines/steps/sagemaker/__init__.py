"""SageMaker's jobs and resources, as any step starts them."""
