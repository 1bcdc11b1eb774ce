"""The parts of the MammoChaosSeg panel that are about mammograms."""
