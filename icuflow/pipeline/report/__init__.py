"""A task's `report.html` and its exports. Nothing here sees a patient's row."""
