# The whole stack on one machine. docs/deployment.md says how to make the .env file that it needs.
name: doorbuster

x-doorbuster: &doorbuster
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 30s
  depends_on:
    redis: { condition: service_healthy }
    kafka: { condition: service_healthy }
    mysql: { condition: service_healthy }

x-stores: &stores
  DOORBUSTER_REDIS__URL: redis://:${REDIS_PASSWORD:?}@redis:6379
  DOORBUSTER_KAFKA__BROKERS: kafka:9092
  DOORBUSTER_MYSQL__URL: mysql://doorbuster:${MYSQL_PASSWORD:?}@mysql:3306/doorbuster
  DOORBUSTER_AUTH__JWT_SECRET: ${JWT_SECRET:?}

x-check: &check { interval: 5s, timeout: 10s, retries: 30 }

services:
  gateway:
    <<: *doorbuster
    command: [gateway]
    environment:
      <<: *stores
      DOORBUSTER_AUTH__SERVICE_KEYS: ${SERVICE_KEY:?}
    ports: ["127.0.0.1:8080:8080"]
    healthcheck: { <<: *check, test: [CMD, curl, -fsS, "http://127.0.0.1:8080/readyz"] }

  order-worker:
    <<: *doorbuster
    command: [order-worker, run]
    environment:
      <<: *stores
      DOORBUSTER_AUTH__ADMIN_KEYS: ${ADMIN_KEY:?}
    ports: ["127.0.0.1:8081:8081"]
    healthcheck: { <<: *check, test: [CMD, curl, -fsS, "http://127.0.0.1:8081/readyz"] }

  # It keeps nothing on disk, because a sale is rebuilt after any restart.
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?}"]
    environment: { REDISCLI_AUTH: "${REDIS_PASSWORD:?}" }
    healthcheck: { <<: *check, test: [CMD, redis-cli, ping] }

  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no replica to fall back on, only a flush keeps an acknowledged order through a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck: { <<: *check, test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"] }

  mysql:
    image: mysql:8.4
    restart: unless-stopped
    command: [--innodb-buffer-pool-size=1G, --innodb-redo-log-capacity=1G]
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: doorbuster
      MYSQL_USER: doorbuster
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?}
    volumes: [mysql:/var/lib/mysql]
    healthcheck: { <<: *check, test: [CMD, mysqladmin, ping, --host=127.0.0.1] }

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    volumes: [./monitoring:/etc/prometheus:ro]
    ports: ["127.0.0.1:9090:9090"]

volumes:
  kafka:
  mysql:
