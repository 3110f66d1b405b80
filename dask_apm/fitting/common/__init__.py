"""What every kind of fit shares: its start, its held-out sample, its progress and its result."""
