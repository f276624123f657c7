"""Step Functions, as its API: machines and runs are files. `archive.py` and `run_files.py` need no interpreter."""
