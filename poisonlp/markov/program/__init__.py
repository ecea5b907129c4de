"""From requirements to a labelled sparse program, with its cost."""
