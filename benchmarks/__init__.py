"""Speed, memory and detection quality, measured beside the peers in the same run."""
