"""What every rule reads: functions, launches, effects, aliasing and liveness."""
