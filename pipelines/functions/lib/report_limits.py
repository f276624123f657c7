"""The limits of the reports on data, which a handler keeps and its stage relies on."""

MOST_FINDINGS = 20
"""In the result, for each evaluation. The job's `checks.json` has all."""
MOST_COLUMNS = 200
"""In a drift check's result, which must fit into a state. The job's own report has all."""
MOST_RELEASES = 20
"""In a quality check's result. The job's own report has all."""
LEAST_REFERENCE_ROWS = 100
"""With fewer, a drift check would miss even a large change."""
