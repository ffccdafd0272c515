# From the repository's root: docker build -f deploy/Dockerfile -t doorbuster .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --package gateway --package order-worker \
    && install -s -D -t /out target/release/gateway target/release/order-worker

FROM debian:bookworm-slim
# curl is for the health checks of Compose.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ /usr/local/bin/
ENV DOORBUSTER_GATEWAY__LISTEN=0.0.0.0:8080 \
    DOORBUSTER_GATEWAY__METRICS_LISTEN=0.0.0.0:9080 \
    DOORBUSTER_WORKER__LISTEN=0.0.0.0:8081
USER 10001:10001
EXPOSE 8080 8081 9080
CMD ["gateway"]
