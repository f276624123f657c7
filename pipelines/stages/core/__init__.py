"""The builder, and what every stage uses: variables, calls, jobs, data and the ending."""
