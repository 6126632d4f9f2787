"""steward: run a campaign of commands to the end, and learn what they need."""
