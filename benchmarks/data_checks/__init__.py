"""How well the data checks tell a broken export from a healthy or a changed one, and what an evaluation costs."""
