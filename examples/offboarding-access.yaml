# The two people who approve examples/offboarding.py. Sign in at http://127.0.0.1:8000/signin?token=TOKEN
# These tokens are public, so use them only on your own machine. Make real ones with `openssl rand -hex 32`.
tokens:
  - name: hr-lead
    token: example-token-for-hr-lead
    rights: [view, approve]
    roles: [hr]
  - name: security-lead
    token: example-token-for-security-lead
    rights: [view, approve]
    roles: [security]
