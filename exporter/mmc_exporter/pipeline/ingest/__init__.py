"""The first part of a pass, which brings the store's rows up to date with the source: read, enrich, guard, write."""
