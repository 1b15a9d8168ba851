# Slipway's images: one static program each, with no shell, run as user 65532.
#
#   docker build --target worker --build-arg VERSION=v0.1.0 --tag REGISTRY/slipway-worker:v0.1.0 .
#
# The targets are worker, agent and cli. With --platform, Go cross-compiles and nothing is emulated.

FROM --platform=$BUILDPLATFORM golang:1.26.8-bookworm AS source
WORKDIR /src
COPY go.mod go.sum ./
RUN --mount=type=cache,target=/go/pkg/mod go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH
ENV LDFLAGS="-s -w -X github.com/slipway-cd/slipway/internal/base/version.version=$VERSION"

FROM source AS build-worker
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags "$LDFLAGS" -o /out/ ./cmd/slipway-worker

FROM source AS build-agent
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags "$LDFLAGS" -o /out/ ./cmd/slipway-agent

FROM source AS build-cli
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags "$LDFLAGS" -o /out/ ./cmd/slipway

FROM --platform=$BUILDPLATFORM golang:1.26.8-bookworm AS files
WORKDIR /files
RUN install -D -m 644 /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/ca-certificates.crt \
 && install -D -m 644 /usr/local/go/lib/time/zoneinfo.zip usr/share/zoneinfo.zip \
 && install -d -m 1777 tmp \
 && install -d -m 700 -o 65532 -g 65532 var/lib/slipway \
 && echo 'slipway:x:65532:65532::/var/lib/slipway:/sbin/nologin' > etc/passwd \
 && echo 'slipway:x:65532:' > etc/group

FROM scratch AS base
COPY --from=files /files/ /
ENV PATH=/usr/local/bin HOME=/var/lib/slipway ZONEINFO=/usr/share/zoneinfo.zip
USER 65532:65532

FROM base AS cli
COPY --from=build-cli /out/ /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/slipway"]

FROM base AS agent
COPY --from=build-agent /out/ /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/slipway-agent"]

FROM base AS worker
COPY --from=build-worker /out/ /usr/local/bin/
ENV SLIPWAY_DATA=/var/lib/slipway
EXPOSE 7443
HEALTHCHECK --interval=10s --timeout=10s --start-period=1m CMD ["/usr/local/bin/slipway-worker", "probe"]
ENTRYPOINT ["/usr/local/bin/slipway-worker"]
