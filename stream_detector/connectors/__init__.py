"""Sources and sinks: files, standard streams, Kafka and the simulator."""
