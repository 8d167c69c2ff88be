"""Adds the values in files that real Airflow has just written to stock.json.

uv run tests/settings/record_stock.py HOME/airflow.cfg...
"""

import configparser
import json
import sys
from pathlib import Path

RECORD = Path(__file__).with_name("stock.json")
# Each file has others, so one of each is enough.
GENERATED = ("secret_key", "internal_api_secret_key", "jwt_secret")


def main():
    known = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for file in map(Path, sys.argv[1:]):
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(file.read_text().replace(str(file.absolute().parent), "/opt/airflow"))
        for section in parser.sections():
            for key, value in parser[section].items():
                values = known.setdefault(section, {}).setdefault(key, [])
                if value not in values and not (values and key in GENERATED) and key != "fernet_key":
                    values.append(value)
    lines = [f"{json.dumps(section)}: {json.dumps(known[section], sort_keys=True)}" for section in sorted(known)]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
