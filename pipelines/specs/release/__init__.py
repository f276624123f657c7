"""What a model must pass, and how it is served."""
