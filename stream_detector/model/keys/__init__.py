"""Which keys there are, where they are kept, and how often they report."""
