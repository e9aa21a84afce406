# An image with what published skills most often import or call.
#
#   docker build -t skills examples/image
#   skilld run --backend docker --image skills SKILL SCRIPT
#
# For the native backend, import it first:
#
#   docker save skills | skilld images import /dev/stdin
#
# skilld takes an image's files and variables. It ignores USER, ENTRYPOINT, CMD,
# WORKDIR and VOLUME. Scripts are not root, so install for all users.
FROM node:24-bookworm-slim

RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates curl fonts-dejavu-core fonts-liberation git jq pandoc poppler-utils procps \
      python3 python3-venv qpdf sqlite3 unzip zip \
 && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/python/bin:$PATH
RUN python3 -m venv /opt/python \
 && pip install --no-cache-dir \
      beautifulsoup4 defusedxml httpx jinja2 lxml markdown matplotlib numpy openpyxl pandas pdf2image \
      pdfplumber pillow pypdf python-docx python-dotenv python-pptx pyyaml reportlab requests xlsxwriter

RUN npm install --global bun tsx && npm cache clean --force

# Both require and import look in /node_modules, from a script in any folder.
RUN npm install --prefix / --no-save docx pdf-lib pptxgenjs yaml && npm cache clean --force
