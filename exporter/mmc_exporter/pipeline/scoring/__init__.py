"""The last part of a pass, which brings each day's scores and alerts into line with the stored rows."""
