"""What every layer uses: errors, options, and the words, units and tables that people read."""
