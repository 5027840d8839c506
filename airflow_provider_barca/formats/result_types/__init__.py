"""The kinds of value that a step can return. `base` is the interface, and `registry` says which type is asked first."""
