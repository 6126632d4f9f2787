"""Learns from past tasks what the next will need. It knows nothing of plans or journals."""
