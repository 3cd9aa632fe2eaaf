"""What people do next with a result: compare methods, list rows, return to the original scale."""
