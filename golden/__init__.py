"""What is right: number formats, kernel specifications and exact integer models."""
