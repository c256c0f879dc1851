"""The errors that users are meant to see. Their messages are complete and hold no patient data."""


class UserError(Exception):
    """A mistake in the study or its files."""


class StepFailed(Exception):
    """A failure with another cause, such as a full disk or a fault in icuflow."""
