"""What Turnout keeps: the tables, their migrations, and the queries over them."""
