"""The parts of the LymphNodeCAD panel that are about lymph nodes."""
