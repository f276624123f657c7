"""Training: attempts, rules, repairs and tuning."""
