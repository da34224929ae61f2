"""Atlas packs: signed increments of confirmed cases, and how a device takes them into force."""
