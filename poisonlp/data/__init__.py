"""Files and dataframes to coded plays, and back. Nothing here knows of models."""
