"""The doit tasks. No other package imports doit."""
