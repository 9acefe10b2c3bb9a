FROM python:3.11-slim
RUN pip install --no-cache-dir 'mlflow[auth]==3.18.*' boto3 google-cloud-storage 'psycopg[binary]'
COPY serve.sh /usr/local/bin/
ENTRYPOINT ["serve.sh"]
