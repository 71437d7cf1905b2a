"""Prints the JSON Schema of an agent file: python -m surefoot.runtime.agent_files > docs/agent.schema.json"""

import json

from surefoot.runtime.agent_files.form import published_schema

print(json.dumps(published_schema(), indent=2))
