# Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /source/
COPY lance_spark_fts /source/lance_spark_fts
RUN pip install --no-cache-dir "/source[spark]"

COPY docker/start /usr/local/bin/start
COPY examples /examples
RUN useradd --create-home spark
USER spark
WORKDIR /home/spark
CMD ["lance-spark-fts", "demo"]
