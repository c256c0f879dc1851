"""The first time that any concept crosses a bound, predicted at every hour."""
