"""A return to the ICU, or a death on the ward, predicted when a person leaves the unit."""
