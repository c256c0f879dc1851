"""What those who write an hourly task's tensors and those who read them must agree on."""

STATISTICS = (
    "last",
    "hours_since",
    "count",
    "mean",
    "std",
    "min",
    "max",
    "change",
    "recent_change",
)
HOURS_IN_KEY = 2**14
