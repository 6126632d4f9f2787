"""Reads the files of a trace into columns in memory, as far as they are whole."""
