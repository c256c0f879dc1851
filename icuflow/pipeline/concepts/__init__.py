"""The concept dictionary, its units, and the named sets of diagnoses and drugs."""
