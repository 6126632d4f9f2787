"""What a call reaches, and how that becomes bytes and comes alive on a worker."""
