"""The formulas of the fixed-length models, which differ in how θ and Φ are fitted."""
