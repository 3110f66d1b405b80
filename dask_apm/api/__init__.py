"""The public functions and classes. They check their arguments and delegate."""
