FROM python:3.12.13-slim-bookworm AS base
ENV PATH=/opt/surefoot/bin:$PATH PYTHONUNBUFFERED=1

FROM base AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY activities activities
COPY workflows workflows
COPY surefoot surefoot
ARG EXTRAS=images,mcp,otel,pdf,postgres
RUN python -m venv /opt/surefoot && /opt/surefoot/bin/pip install -c constraints.txt ".[$EXTRAS]"
# Not held to our constraints, which also pin what only the tests use. The check catches a real conflict.
COPY deploy/agents/requirements.txt ./
RUN pip install -r requirements.txt && pip check

FROM base
ENV SUREFOOT_HOME=/var/lib/surefoot
RUN useradd --uid 10001 --create-home surefoot && install -d -o surefoot -g surefoot -m 700 /var/lib/surefoot
COPY --from=build /opt/surefoot /opt/surefoot
WORKDIR /agents
COPY deploy/agents ./
# A number, which Kubernetes can tell is not root.
USER 10001
CMD ["surefoot", "--help"]
