"""`pypilot run`: starts a job, learns from each rank how it ended, and may start it again."""
