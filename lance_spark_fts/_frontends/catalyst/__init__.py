"""The front end of classic sessions: Catalyst rules. The only package that knows Catalyst."""
