"""The public functions and the Model class: thin, delegating."""
