"""condor-report: where HTCondor jobs ran, and what they used. Only the command is public."""
