"""The formulas of the fixed-length models. They differ in how θ and Φ are fitted, alone."""
