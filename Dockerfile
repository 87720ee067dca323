# An image that SageMaker can host, on the CPU. It starts it as `IMAGE serve`, with the files of a
# model's folder in /opt/ml/model.
FROM rust:1-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:trixie-slim
COPY --from=build /source/target/release/deepar /usr/local/bin/deepar
LABEL com.amazonaws.sagemaker.capabilities.accept-bind-to-port=true
ENV DEEPAR_HOST=0.0.0.0 DEEPAR_PORT=8080 DEEPAR_MODEL=/opt/ml/model
EXPOSE 8080
ENTRYPOINT ["deepar"]
CMD ["serve"]
