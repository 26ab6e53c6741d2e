# From the project's root: docker build --file deploy/Dockerfile --tag crossdock .
FROM python:3.11-slim AS build

WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY shared shared
COPY services services
# As constraints, the lock file pins what Crossdock needs and brings in none of the development tools.
RUN python -m venv /opt/crossdock \
    && /opt/crossdock/bin/pip install --no-cache-dir --constraint requirements.lock '.[mysql,mssql,traces]'

FROM python:3.11-slim

# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home crossdock \
    && install --directory --owner crossdock --group crossdock /output /var/lib/crossdock /var/lib/crossdock/files
COPY --from=build /opt/crossdock /opt/crossdock
ENV CROSSDOCK_HOME=/var/lib/crossdock
ENV PATH=/opt/crossdock/bin:$PATH
USER 10001:10001
WORKDIR /home/crossdock
ENTRYPOINT ["crossdock"]
CMD ["--help"]
