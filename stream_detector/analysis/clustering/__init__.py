"""Batch clustering of a whole file, on scikit-learn's KMeans and DBSCAN."""
