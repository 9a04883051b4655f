"""From a distance to a score, a reason and an incident."""
