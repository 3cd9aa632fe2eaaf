"""Types, argument checks, atomic files and optional imports, for every other layer."""
