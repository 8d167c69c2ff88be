FROM python:3.13-slim
COPY pyproject.toml README.md /turnout/
COPY src /turnout/src
RUN pip install --no-cache-dir '/turnout[celery]' && useradd --create-home turnout
# What your DAGs import goes here, such as: RUN turnout providers install postgres http
USER turnout
ENTRYPOINT ["turnout"]
