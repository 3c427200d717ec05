"""Board, lens, hand-eye and joint offsets: fits and diagnoses, and moves nothing."""
