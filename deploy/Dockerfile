# One image for every role. Build it from the repository's root: docker build -f deploy/Dockerfile .
ARG PYTHON_IMAGE=python:3.13.15-slim-trixie

FROM ${PYTHON_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# The dependencies have a layer of their own, which a change to the code leaves cached.
COPY requirements.txt .
RUN python -m venv /opt/rankscope && /opt/rankscope/bin/pip install --no-deps --require-hashes -r requirements.txt
COPY . .
RUN /opt/rankscope/bin/pip install --no-deps .

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --create-home rankscope
COPY --from=build /opt/rankscope /opt/rankscope
ENV PATH=/opt/rankscope/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /home/rankscope
EXPOSE 8000
ENTRYPOINT ["rankscope"]
CMD ["--help"]
