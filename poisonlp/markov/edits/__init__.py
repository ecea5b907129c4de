"""From means to rows: how far the logged rewards can move, and which of them an attack changes."""
