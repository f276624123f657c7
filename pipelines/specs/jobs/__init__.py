"""What a job runs, on which data and hardware."""
