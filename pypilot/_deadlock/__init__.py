"""Finds sets of processes that can never wake, and explains them."""
