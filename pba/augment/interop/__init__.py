"""Other libraries, both ways: their pipelines run here, and our schedules written for them."""
