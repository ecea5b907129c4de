"""Offline reward poisoning of Markov games."""
