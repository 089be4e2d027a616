"""Patterns for what a request's JSON holds, in any API, where an estimate cannot afford to decode it."""

import re

BINARY = (b"base64", b'"data"', b'"bytes"', b'ignature"', b"encrypted_content")
"""A history with none of these holds neither `SEALED` reasoning nor an `ATTACHMENT`."""
SEALED = re.compile(rb'(?:ignature|encrypted_content)": ?"[^"]*"')
ATTACHMENT = re.compile(rb'[",][A-Za-z0-9+/_=\\-]{256,}+"')
SYSTEM_ROLE = re.compile(rb'"role": ?"(?:system|developer)"')
REASONING_ON = re.compile(rb'ffort": ?"(low|medium|x?high)"')
REASONING_OFF = re.compile(rb'(?i)(effort|level)": ?"(none|minimal)"|thinking_?budget": ?0')
OUTPUT_SCHEMA = re.compile(rb'chema": ?\{.*\}', re.DOTALL)
ONE_HOUR_CACHE = b'"1h"'
