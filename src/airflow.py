"""Makes `import airflow` give Turnout's implementation of Airflow's names."""

from turnout import compat

# Puts the real module in this one's place.
compat.install()
compat.log_as_airflow()
compat.extend_path_as_airflow()

if __name__ == "__main__":
    from turnout.compat import command

    command.main()
