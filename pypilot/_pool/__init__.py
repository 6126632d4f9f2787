"""Workers, batches, placement, retries and stopping. The work itself is opaque here."""
