"""The public methods of `Gateway`, by subject. Each module has one of its base classes."""
