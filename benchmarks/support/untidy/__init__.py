"""An untidy operator of a database, and a model of what the database must then hold."""
