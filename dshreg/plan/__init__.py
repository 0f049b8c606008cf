"""From cases and labels to keyed trials."""
