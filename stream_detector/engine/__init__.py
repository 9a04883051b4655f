"""Between `Detector` and the compiled model: columns in, reports out, snapshots, river models."""
