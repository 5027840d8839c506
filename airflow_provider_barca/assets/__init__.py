"""The Assets that barca's watchers give events to: `FileDrop` and `when_complete`."""
