"""Plans, trains and scores runs. It knows no method or dataset by name."""
