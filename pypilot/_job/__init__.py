"""Where a program enters: this joins the API, the runtime and the recorders."""
