"""From observations, or from a regression, to one estimate for each unit."""
