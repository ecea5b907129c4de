"""The data owner's questions: how fragile a log is."""
