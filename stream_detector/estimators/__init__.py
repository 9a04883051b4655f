"""The detector behind the interfaces of river and scikit-learn."""
