"""Finding the components that make a case fail."""
