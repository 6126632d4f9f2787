"""Five queries over Canada's National Collision Database."""
