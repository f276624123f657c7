"""The stages that start a run: they name it, check its input and look things up."""
