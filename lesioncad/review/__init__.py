"""Review state, edits, undo and autosave. Nothing here imports Slicer or Qt."""
