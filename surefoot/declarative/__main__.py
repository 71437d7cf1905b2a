"""Prints the JSON Schema of an agent file: python -m surefoot.declarative > docs/agent.schema.json"""

import json

from surefoot.declarative.form import published_schema

print(json.dumps(published_schema(), indent=2))
