CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, day TEXT NOT NULL, cents INTEGER NOT NULL);
-- So that a day can be loaded again.
DELETE FROM orders WHERE day = '{{ ds }}';
