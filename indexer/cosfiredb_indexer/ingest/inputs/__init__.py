"""What was given: files, their versions, and the sources that they hold."""
