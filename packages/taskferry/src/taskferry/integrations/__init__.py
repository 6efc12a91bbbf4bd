"""Middleware that reports to Sentry, Rollbar and OpenTelemetry. Each needs its extra."""
