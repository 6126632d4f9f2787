"""How the members of a team meet, and move and combine their values."""
