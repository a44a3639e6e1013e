"""The front end of sessions without a usable JVM, such as Spark Connect: a rewrite of the SQL text."""
