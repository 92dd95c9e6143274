"""The command line: its flags and its output."""
