"""One file an op. Modules with a leading underscore hold what several ops share."""
