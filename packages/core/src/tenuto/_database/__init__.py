"""Tenuto's tables in the app's database. The SQL is here once; an ORM only runs it."""
