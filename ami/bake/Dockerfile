ARG SOURCE_IMAGE
FROM ${SOURCE_IMAGE}
COPY requirements.txt /opt/daskup/requirements.txt
RUN python -m pip install --no-cache-dir --requirement /opt/daskup/requirements.txt
