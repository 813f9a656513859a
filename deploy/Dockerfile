# syntax=docker/dockerfile:1
# Each image is a target: docker build --file deploy/Dockerfile --target reach-router --tag reach-router:dev .

# Replace these to build from a mirror, or with no network. docs/operations.md says what each must hold.
ARG RUST_IMAGE=rust:1.95-bookworm
# The C library and the certificate authorities, and no shell.
ARG SERVICE_IMAGE=gcr.io/distroless/cc-debian13:nonroot
ARG PYTHON_IMAGE=python:3.13-slim-trixie

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY proto proto
COPY crates crates
COPY examples examples
COPY docs/rust.md docs/
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked && mkdir /programs \
    && find target/release -maxdepth 1 -type f -executable -exec cp {} /programs ';'

# The router's model is in its image, so that no pod needs the internet.
# `--build-context model=FOLDER` takes it from a folder instead.
FROM scratch AS model
ARG MODEL=https://huggingface.co/ibm-granite/granite-embedding-107m-multilingual/resolve/d6cffd338414d6a1c1f5decfad5fec62eebc90d5
ADD --checksum=sha256:aa3b6a5d1d6efeacdb844fb8ba773556463af2195003ad5e70a6f014d11be9cf ${MODEL}/config.json /
ADD --checksum=sha256:7fae3727656cff4a760964a58f1e4b31695c97c75d2e26346df32a87d494bbca ${MODEL}/1_Pooling/config.json /1_Pooling/
ADD --checksum=sha256:7fc9e475f2ac473f070052d92b0c46ec2b91d9cd672935feb6fd837a65d33f78 ${MODEL}/tokenizer.json /
ADD --checksum=sha256:ae6f20cc5dc433041118c900b652d87532e1335dade78c37765f0b94d1161283 ${MODEL}/model.safetensors /

FROM ${SERVICE_IMAGE} AS service
USER 65532
ENV REACH_LISTEN=0.0.0.0:8080
EXPOSE 8080

FROM service AS reach-registry
COPY --from=build /programs/reach-registry /usr/local/bin/
ENTRYPOINT ["reach-registry"]

FROM service AS reach-protocol-tracker
COPY --from=build /programs/reach-protocol-tracker /usr/local/bin/
ENTRYPOINT ["reach-protocol-tracker"]

FROM service AS reach-router
COPY --from=model --chmod=755 / /model
ENV REACH_EMBEDDING_MODEL=/model
COPY --from=build /programs/reach-router /usr/local/bin/
ENTRYPOINT ["reach-router"]

FROM service AS reach-scheduler
COPY --from=build /programs/reach-scheduler /usr/local/bin/
ENTRYPOINT ["reach-scheduler"]

FROM service AS reach-gateway
COPY --from=build /programs/reach-gateway /usr/local/bin/
ENTRYPOINT ["reach-gateway"]

# The `reach` command, the Python SDK, and the agents of the example.
FROM ${PYTHON_IMAGE} AS reach-daily-report
RUN --mount=type=bind,source=sdk/python,target=/sdk pip install --no-cache-dir /sdk
COPY --from=build /programs/reach /usr/local/bin/
COPY --chown=65532 examples/daily-report /daily-report
USER 65532
ENTRYPOINT ["reach"]
