name: hadoop-gpu

services:
  hadoop:
    image: hadoop-gpu:cpu
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        - BASE_IMAGE
    command: [hadoop-gpu, cluster, up, --foreground, --all-interfaces, --nodes, "${NODES:-1}"]
    hostname: localhost # for the links on YARN's pages
    init: true
    stop_grace_period: 90s
    volumes:
      - data:/data
    # Each asks for Kerberos or the cluster's key, but nothing is encrypted, so keep them on 127.0.0.1.
    # Hadoop redirects clients to these same numbers, so both sides must match.
    ports:
      - 127.0.0.1:21000-21001:21000-21001 # NameNode; its page and WebHDFS
      - 127.0.0.1:21003:21003 # ResourceManager's page
      - 127.0.0.1:21005:21005 # JobHistoryServer's page
      - 127.0.0.1:21010-21011:21010-21011 # first DataNode; its WebHDFS
      - 127.0.0.1:21019:21019 # KDC
      - 127.0.0.1:21020-21021:21020-21021 # second DataNode; its WebHDFS

volumes:
  data:
