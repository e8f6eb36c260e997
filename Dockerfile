# See docs/deploying.md. `.ci/image` runs these commands without Docker.
FROM python:3.15-slim

ENV PATH=/opt/recblend/venv/bin:$PATH
ENV RECBLEND_KERNEL_CACHE=/opt/recblend/kernels

COPY pyproject.toml constraints.txt README.md LICENSE /opt/recblend/source/
COPY src /opt/recblend/source/src
RUN python -m venv /opt/recblend/venv
RUN pip install --no-cache-dir --only-binary :all: \
    --constraint /opt/recblend/source/constraints.txt "/opt/recblend/source[server]"
RUN recblend compile

# The model file, its versions and its store are in this folder, which the user must be able to write to.
WORKDIR /data
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --start-period=5m \
    CMD python -c "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"
ENTRYPOINT ["recblend"]
CMD ["serve", "model.recblend", "--host", "0.0.0.0", "--port", "8000"]
