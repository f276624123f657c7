"""The stages of pipelines that work with another pipeline's live model."""
