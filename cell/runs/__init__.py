"""Frames at rest: recordings, folders, video and other tools' formats."""
