"""What a tool can do, and who can make it do so, for whoever signs it off."""
