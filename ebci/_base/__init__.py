"""What all families share: the model's contract, results, decisions, summaries and saving."""
