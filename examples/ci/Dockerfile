# From the root of the repository: docker build -f examples/ci/Dockerfile -t highwater:0.1.0 .
FROM rust:1.95-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source --root /usr/local

FROM debian:bookworm-slim
# Only kafka: targets need these.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates default-jre-headless maven \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/bin/highwater /usr/local/bin/
