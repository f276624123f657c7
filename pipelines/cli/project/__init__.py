"""The files of a project from `pipelines init`."""
