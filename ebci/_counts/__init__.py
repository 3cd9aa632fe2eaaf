"""What the Poisson and binomial families share."""
