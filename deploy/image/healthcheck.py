"""The image's health check: exits 0 if GDRWATCH_HEALTH_URL answers 200."""

import os
import ssl
import sys
import urllib.request

# A certificate names the node, not the loopback address, and no secret is sent.
unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
unverified.check_hostname = False
unverified.verify_mode = ssl.CERT_NONE
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=unverified))

url = os.environ["GDRWATCH_HEALTH_URL"]
try:
    direct.open(url, timeout=8).close()
except (OSError, ValueError) as error:
    sys.exit(f"{url} (GDRWATCH_HEALTH_URL): {error}")
