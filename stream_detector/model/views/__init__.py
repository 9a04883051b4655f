"""What is learnt of a key, and the distances that follow from it."""
