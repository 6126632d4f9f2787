"""Counts the events of each type in Google's 2011 cluster trace."""
