# A worker, with git and nothing else. Build on it to add your agent and what your checks need.
# From the repository's top: docker build -f deploy/Dockerfile -t turnkeeper .
FROM python:3.15-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home turnkeeper

COPY pyproject.toml constraints.txt README.md LICENSE /opt/source/
COPY turnkeeper /opt/source/turnkeeper
# A virtualenv that is not on PATH, so that agents and checks do not take it for the project's.
RUN python -m venv /opt/turnkeeper \
    && /opt/turnkeeper/bin/pip install --no-cache-dir -c /opt/source/constraints.txt /opt/source \
    && ln -s /opt/turnkeeper/bin/turnkeeper /usr/local/bin/turnkeeper

USER 10001
WORKDIR /home/turnkeeper
ENTRYPOINT ["tini", "--", "turnkeeper"]
CMD ["worker"]
