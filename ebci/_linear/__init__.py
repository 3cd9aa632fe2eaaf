"""Linear shrinkage of estimates with standard errors: the fit and its model."""
