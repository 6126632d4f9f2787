"""The `pypilot` command and the Jupyter magic."""
