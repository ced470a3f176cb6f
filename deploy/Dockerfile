# From the project's root: docker build -f deploy/Dockerfile -t runner:0.1.0 .

# It has the C compiler, make and perl that the bundled librdkafka and OpenSSL need.
FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path runner --root /installed --target-dir target

# The binary needs glibc, libgcc and trusted certificates. It has its own time zones.
FROM debian:trixie-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /installed/bin/runner /usr/local/bin/
RUN install -d -o 65532 -g 65532 /var/lib/runner
USER 65532:65532
# Rejects files go here, so mount a volume on it.
WORKDIR /var/lib/runner
ENTRYPOINT ["runner"]
CMD ["--help"]
