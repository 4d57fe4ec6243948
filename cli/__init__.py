"""The command line. A module imports what is slow to load inside its command, so that help is quick."""
