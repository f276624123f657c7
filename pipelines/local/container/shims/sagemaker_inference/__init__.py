"""A shim for what scripts import from `sagemaker-inference`, the toolkit in the PyTorch and Hugging Face images."""
