"""This folder is on PYTHONPATH while the Python of a watched rank starts."""
