"""Audits, plots and pages."""
