"""`pypilot submit`: one module for each batch system."""
