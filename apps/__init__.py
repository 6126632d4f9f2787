"""Programs built on the public API of pypilot. Their interface is the command line."""
