# A worker, with git and nothing else. Build on it to add your agent and what your checks need.
# From the repository's top: docker build -f deploy/Dockerfile -t turnkeeper .
FROM python:3.15-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home turnkeeper

# Mount the credentials for your git remote at /home/turnkeeper/.ssh, which the sandbox hides from agents and checks:
# id_ed25519 and known_hosts for SSH, or for HTTPS a file git-credentials with the line https://USER:TOKEN@HOST.
# The helper only reads, since the mount is read-only.
RUN git config --system credential.helper \
    '!read_only() { test "$1" != get || git credential-store --file "$HOME/.ssh/git-credentials" get; }; read_only'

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
