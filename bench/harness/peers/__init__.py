"""The other ways to run a workload, each with the settings that are worth trying."""
