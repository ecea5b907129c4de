"""What the attacker wants: targets and forbidden actions, and each concept as requirements on the cells."""
