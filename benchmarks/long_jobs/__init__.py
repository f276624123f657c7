"""What a late NaN costs, with and without checkpoints."""
