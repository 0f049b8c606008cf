"""What trials leave behind, and the verdicts that follow from it."""
