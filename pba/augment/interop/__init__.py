"""Other libraries, both ways: their transforms as our operations, our schedules as their code."""
