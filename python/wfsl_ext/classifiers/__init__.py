"""One base, which holds the promises, and a file for each rule."""
