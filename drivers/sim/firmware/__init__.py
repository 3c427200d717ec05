"""Firmware emulators: the far end of each arm's serial line."""
