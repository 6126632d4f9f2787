"""What a program declares and calls: processes, channels and bundles."""
