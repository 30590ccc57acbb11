"""Metrics, pages, reports and exports."""
