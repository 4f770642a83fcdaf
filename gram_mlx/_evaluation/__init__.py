"""How good a model is and what would make it better: leave-one-out, tuning, audits, reports."""
