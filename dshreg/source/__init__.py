"""Reading the user's repository, and making private snapshots of it."""
