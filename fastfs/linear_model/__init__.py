"""LASSO, elastic net, logistic LASSO and ridge."""
