"""The user's own training program as a learner."""
