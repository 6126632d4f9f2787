"""Shows an analysis: on a terminal, as a page, and for Perfetto."""
