FROM python:3.15-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt requirements.txt README.md ./
COPY app app
# In the checkout these two destinations are symbolic links to the sources.
COPY deploy app/tidings/deploy
COPY clients/python/tidings_client/timestamps.py app/tidings/
COPY jobs jobs
COPY migrations migrations
RUN python -m venv /opt/tidings \
    && /opt/tidings/bin/pip install --no-cache-dir --requirement requirements.txt

FROM python:3.15-slim
COPY --from=build /opt/tidings /opt/tidings
ENV PATH=/opt/tidings/bin:$PATH
RUN useradd --uid 10001 --create-home tidings
USER 10001
WORKDIR /home/tidings
EXPOSE 8000
CMD ["tidings", "web", "--host", "0.0.0.0"]
