"""The verbs of the command line. Each imports what it needs when it is called, so that quick ones answer at once."""
