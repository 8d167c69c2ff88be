"""Running tries on workers, through PostgreSQL and a broker. On SQLite none of it is loaded."""
