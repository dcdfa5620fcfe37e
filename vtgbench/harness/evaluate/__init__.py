"""Gets a predictor's answers, scores them and writes the result."""
