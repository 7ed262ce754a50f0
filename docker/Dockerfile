# The pseudo-cluster with the toolkit inside. Build from the repository's root, or with compose.yaml.

# Any image with Debian 12's packages: Python 3.11 and Java 17.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgssapi-krb5-2 openjdk-17-jre-headless python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 hadoop \
    && install --directory --owner hadoop --group hadoop --mode 700 /data /opt/hadoop_gpu
ENV LANG=C.UTF-8 \
    HADOOP_GPU_CACHE=/opt/hadoop_gpu/cache \
    PATH=/opt/hadoop_gpu/venv/bin:/opt/hadoop_gpu/hadoop/bin:$PATH

FROM runtime AS build
RUN apt-get update && apt-get install --yes --no-install-recommends maven python3-venv
USER hadoop
COPY --chown=hadoop:hadoop . /tmp/source
ARG EXTRAS=hdfs
RUN python3 -m venv /opt/hadoop_gpu/venv && pip install --no-cache-dir "/tmp/source[${EXTRAS}]"
RUN home=$(python -c "from hadoop_gpu.pseudo_cluster.distribution import pinned_home; print(pinned_home())") \
    && ln -s "$home" /opt/hadoop_gpu/hadoop

FROM runtime
COPY --from=build --chown=hadoop:hadoop /opt/hadoop_gpu /opt/hadoop_gpu
USER hadoop
WORKDIR /home/hadoop
ENV HADOOP_GPU_CLUSTER=/data \
    HADOOP_HOME=/opt/hadoop_gpu/hadoop \
    HADOOP_CONF_DIR=/data/conf \
    KRB5_CONFIG=/data/kerberos/krb5.conf \
    KRB5_CLIENT_KTNAME=FILE:/data/kerberos/owner.keytab \
    KRB5CCNAME=MEMORY:hadoop_gpu
VOLUME /data
HEALTHCHECK --interval=10s --timeout=30s --start-period=5m CMD ["hadoop-gpu", "cluster", "status"]
CMD ["hadoop-gpu", "cluster", "up", "--foreground", "--all-interfaces"]
