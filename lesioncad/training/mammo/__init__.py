"""What the mass and calcification models share: data sets, shard records and image sampling on the device."""
