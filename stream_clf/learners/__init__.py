"""One file per learner: its state, its maths, then its river class."""
