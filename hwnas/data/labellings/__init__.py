"""How data states the truth about its examples: as classes, objects, values or normal examples."""
