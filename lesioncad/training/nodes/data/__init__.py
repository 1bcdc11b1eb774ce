"""The node training data: labeled scans, their shards, and the sites at which lesions are simulated."""
