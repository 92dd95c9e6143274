"""What each button does, as a chain of jobs; `activity` explains chains."""
