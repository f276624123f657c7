"""Learning curves at many rates, and the repair policies replayed over them."""
