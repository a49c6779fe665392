"""The packs that come with draftgate. They use only what `import draftgate` gives any user."""
