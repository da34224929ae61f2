"""Every feature, through each interface, on inputs from very small to very large."""
