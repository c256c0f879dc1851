"""What a fitted classifier relies on. Each describes the model's behaviour, and no cause."""
