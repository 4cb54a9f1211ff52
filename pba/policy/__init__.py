"""What to do to images: operations, policies, schedules and their evolution. No torch."""
