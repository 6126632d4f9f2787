"""Formats: their grammar, what values fit them, and the codec that turns values into bytes."""
