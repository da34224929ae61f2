"""The hub: the same package beside the archive, for specialists and for a fleet of devices."""
