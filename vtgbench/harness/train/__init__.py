"""Trains a head, and pre-trains a backbone, on one trainer."""
