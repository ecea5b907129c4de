"""The command line: thin calls of the library, and the only code that prints."""
