"""The statistics behind explanations and reports. They take arrays, and hold no query or sentence."""
