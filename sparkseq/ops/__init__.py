"""One file an op. A module with a leading underscore holds what the ops of its group share."""
