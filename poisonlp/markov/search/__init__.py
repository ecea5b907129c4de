"""The search for the cheapest attack on one reward: closed forms, programs, clips and champions."""
