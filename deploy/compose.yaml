# One machine's cluster. Put TURNKEEPER_DB_PASSWORD=<letters and digits> in deploy/.env, your agent's key
# (CODEX_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY) in deploy/agents.env, and the credentials for your git remote in
# deploy/git/, owned by user 10001 (see the Dockerfile). Then run: docker compose -f deploy/compose.yaml up --build
name: turnkeeper

x-worker: &worker
  # With no `image`, each service gets a tag of its own. Two builds of one tag would race.
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    TURNKEEPER_LEDGER: postgresql://turnkeeper@postgres:5432/turnkeeper
    PGPASSWORD: ${TURNKEEPER_DB_PASSWORD:?choose a password for the ledger}
    TURNKEEPER_LISTEN: "9464"
  volumes: ["./git:/home/turnkeeper/.ssh:ro"]
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 10s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      PGDATA: /var/lib/postgresql/18/docker
      POSTGRES_USER: turnkeeper
      POSTGRES_PASSWORD: ${TURNKEEPER_DB_PASSWORD:?choose a password for the ledger}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["ledger:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, turnkeeper]
      interval: 2s
      retries: 30

  # Temporal's single-process server, with its UI. Its store needs no volume: every Goal carries on from the ledger.
  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --port=7233
      - --ui-port=8233
      - --db-filename=/tmp/temporal.db
      - --sqlite-pragma=journal_mode=WAL
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=1000
      - --dynamic-config-value=system.enableActivityEagerExecution=true
      - --dynamic-config-value=frontend.enableServerVersionCheck=false
      - --search-attribute=TurnkeeperGoal=Keyword
      - --search-attribute=TurnkeeperStep=Keyword
      - --search-attribute=TurnkeeperStuck=Bool
    ports: ["127.0.0.1:7233:7233", "127.0.0.1:8233:8233"]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace=default, --address=127.0.0.1:7233]
      interval: 2s
      retries: 30

  agents:
    <<: *worker
    command: [worker, --role=agents, --max-agents=2, --drain-timeout=65m]
    env_file: [{ path: agents.env, required: false }]
    stop_grace_period: 66m
    deploy: { replicas: 2 }

  settlement:
    <<: *worker
    command: [worker, --role=settlement, --max-settlements=8, --drain-timeout=4m]
    stop_grace_period: 5m

volumes:
  ledger:
