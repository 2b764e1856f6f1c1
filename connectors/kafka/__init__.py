"""Live learning on Kafka."""
