"""What a user chooses, declared once for the command line, the API and the panel."""
