"""The detectors, and the evaluation of a day. They take arrays and give signals, with no store, clock or config."""
