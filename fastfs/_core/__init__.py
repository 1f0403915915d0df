"""Input, parameters, threads and progress: what every estimator shares."""
