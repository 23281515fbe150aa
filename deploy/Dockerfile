# The controller. From the repository's root: docker build -f deploy/Dockerfile -t <registry>/postern:<version> .
FROM rust:1.96.0-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package postern

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/postern /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["postern"]
CMD ["controller"]
