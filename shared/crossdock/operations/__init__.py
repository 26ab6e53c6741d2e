"""What users can ask for, whichever way they ask."""
