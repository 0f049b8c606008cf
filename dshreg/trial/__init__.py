"""One trial: a workspace, an agent, what it changed, and the checks."""
