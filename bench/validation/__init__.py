"""The Monte Carlo tables of docs/validation.md."""
