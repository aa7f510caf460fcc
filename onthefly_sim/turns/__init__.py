"""Who speaks when: turn models draft a conversation, and one controller makes it exact."""
