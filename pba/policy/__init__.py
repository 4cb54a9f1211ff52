"""What to do to images: operations, knobs, policies and schedules. No torch."""
