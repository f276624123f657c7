"""The kinds of step, and the stages that they are made of."""
