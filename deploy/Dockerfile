# From the root of the checkout: docker build -f deploy/Dockerfile -t kitbag:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo xtask image --rootfs /rootfs

FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
ENV KITBAG_CACHE_DIR=/var/cache/kitbag
ENTRYPOINT ["/usr/local/bin/kitbag"]
CMD ["controller"]
