"""Splits and features: from annotations and files to the rows that a head sees."""
