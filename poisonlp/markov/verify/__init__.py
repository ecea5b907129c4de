"""The judge and the reference learners. They share no code with the programs that they check."""
