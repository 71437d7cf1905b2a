# The embedded server's tuning. docs/reference/server.md gives the reason for each.
system.enableActivityEagerExecution:
  - value: true
history.transferProcessorMaxPollRPS:
  - value: 10000
history.timerProcessorMaxTimeShift:
  - value: 10ms
history.transferProcessorUpdateAckInterval:
  - value: 2s
frontend.namespaceRPS.visibility:
  - value: 10000
