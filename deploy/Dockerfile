FROM python:3.13-slim
# For sources that are git repositories.
RUN apt-get update && apt-get install -y --no-install-recommends git openssh-client && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml hatch_build.py README.md /turnout/
COPY src /turnout/src
RUN pip install --no-cache-dir '/turnout[celery,oidc]' && useradd --create-home turnout
# What your DAGs import goes here, such as: RUN turnout providers install postgres http
USER turnout
ENTRYPOINT ["turnout"]
