"""Every option, declared once. The library's keywords, the command line and problem files come from here."""
