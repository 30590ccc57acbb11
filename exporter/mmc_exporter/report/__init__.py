"""What the commands write for people: the HTML report, exports, and the text of `check` and `explain`."""
