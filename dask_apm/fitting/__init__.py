"""The driver loops, and the tasks that they hand to the engine."""
