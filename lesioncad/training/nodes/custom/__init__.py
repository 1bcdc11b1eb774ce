"""Fine-tuning and evaluating a node model on users' data sets."""
